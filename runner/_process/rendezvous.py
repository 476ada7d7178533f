"""How the ranks find rank 0, wherever a scheduler has put it.

Rank 0 takes a port on its own host, and leaves that and its addresses in the job's folder. Each
other rank tries those addresses, so that JAX is given one that is known to answer.
"""

import contextlib
import ipaddress
import json
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass

import psutil

from analysis.records.text import abbreviated_list
from analysis.records.writing import write_atomically
from runner._process.attempt import LOOPBACK, Attempt, Rank, is_there

# Rank 0 may start later than the others, from a slow file system. Once it has, it answers at once.
_SECONDS_TO_START, _SECONDS_TO_ANSWER, _SECONDS_TO_TRY = 100, 30, 3
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.005, 0.5

REMEDY = (
    "set hydra.launcher.coordinator_host to a name by which the nodes reach each other, "
    "such as {host}-ib"
)


class Unreachable(Exception):
    """The ranks cannot meet. The message has the remedy."""


@dataclass(frozen=True)
class Coordinator:
    """Where rank 0 listens."""

    ip: str
    port: int

    @property
    def is_local(self) -> bool:
        """Whether it is on loopback."""
        return ipaddress.ip_address(self.ip).is_loopback

    @property
    def address(self) -> str:
        """The text that JAX takes."""
        return f"[{self.ip}]:{self.port}" if ":" in self.ip else f"{self.ip}:{self.port}"

    def own_ip(self) -> str:
        """Return this host's address on the network that leads there. Nothing is sent."""
        family = socket.AF_INET6 if ":" in self.ip else socket.AF_INET
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect((self.ip, self.port))
            return probe.getsockname()[0]


@contextlib.contextmanager
def coordinator_of(attempt: Attempt, rank: Rank) -> Iterator[Coordinator]:
    """Find rank 0, or be it. Its port is held until the block ends."""
    if rank.index:
        yield _find(attempt)
        return
    is_local = attempt.one_host or attempt.coordinator_host in (LOOPBACK, "localhost")
    addresses = [LOOPBACK] if is_local else _own_addresses(attempt.coordinator_host, rank)
    with _reserve_port(LOOPBACK if is_local else "") as holder:
        port = holder.getsockname()[1]
        write_atomically(attempt.notice, json.dumps([rank.host.name, addresses, port]))
        yield Coordinator(addresses[0], port)


def _reserve_port(ip: str) -> socket.socket:
    """Hold a port until the socket is closed. Two jobs on one port would connect to each other."""
    holder = socket.socket()
    holder.bind((ip, 0))
    # These are set only now, so that the system chose a port that nobody holds, and the coordinator
    # can still bind it.
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    return holder


def _own_addresses(template: str | None, rank: Rank) -> list[str]:
    """Return the addresses of the template's name. Without one, return all, the likeliest first."""
    host = socket.gethostname()
    if template:
        name = template.format(host=host.partition(".")[0], node=rank.host.name)
        if found := _resolve(name):
            return found
        raise Unreachable(f"coordinator_host gives {name}, which has no address: {REMEDY}")
    interfaces = [each for of_one in psutil.net_if_addrs().values() for each in of_one]
    found = [*_resolve(host), *_resolve(rank.host.name)]
    found += [each.address for each in interfaces if each.family == socket.AF_INET]
    # Many systems map a host's own name to loopback.
    public = [ip for ip in dict.fromkeys(found) if not ipaddress.ip_address(ip).is_loopback]
    return public or [LOOPBACK]


def _resolve(name: str) -> list[str]:
    try:
        found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    # IPv4 comes first. A link-local address means nothing without its interface.
    addresses = (str(each[4][0]) for each in sorted(found, key=lambda each: each[0]))
    return [ip for ip in addresses if not ip.startswith("fe80:")]


def _find(attempt: Attempt) -> Coordinator:
    if not any(is_there(attempt.notice) for _ in _tries(_SECONDS_TO_START)):
        raise Unreachable(
            f"rank 0 left no address within {_SECONDS_TO_START} s: "
            "see its log, and give an out that all the nodes share"
        )
    host, addresses, port = json.loads(attempt.notice.read_text())
    errors = {}
    for _ in _tries(_SECONDS_TO_ANSWER):
        for ip in addresses:
            try:
                socket.create_connection((ip, port), _SECONDS_TO_TRY).close()
            except OSError as error:
                errors[ip] = f"{ip} ({error.strerror or error})"
            else:
                return Coordinator(ip, port)
    tried = abbreviated_list(list(errors.values()), 3)
    raise Unreachable(f"rank 0 on {host} does not answer on port {port} of {tried}: {REMEDY}")


def _tries(seconds: float) -> Iterator[None]:
    start = time.monotonic()
    while (waited := time.monotonic() - start) < seconds:
        yield
        time.sleep(min(max(_SHORTEST_PAUSE, waited / 10), _LONGEST_PAUSE))
