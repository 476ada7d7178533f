"""What NCCL, or AMD's RCCL, says of itself in its log. JAX has no other way to ask."""

import os
import re
import socket
from pathlib import Path

from analysis.records.flags import Flag, flags_cell
from analysis.records.schema import Row

LOG = "nccl.log"

_VERSION = re.compile(r"[NR]CCL version\s*:?\s*(\d+(?:\.\d+)+)")
_NETWORK = re.compile(r"INFO Using network (.*\S)")
# The plugin for Slingshot and EFA has one name, whichever network libfabric has found for it.
_PROVIDER = re.compile(r"NET/OFI Selected provider is ([\w;]+)", re.IGNORECASE)
# NVLink can join several hosts into what NCCL takes for one node. It then needs no network.
_ALL_ON_NVLINK = re.compile(r"nNodes 1 .*MNNVL 1")
_TCP = re.compile(r"^Socket$|\((tcp|sockets)\b")


def start_log(folder: Path) -> Path:
    """Have this process's NCCL log how it starts, and return the file. Calls are not logged."""
    if os.environ.get("NCCL_DEBUG", "").upper() not in ("INFO", "TRACE"):
        os.environ |= {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "INIT,ENV"}
    elif (parts := os.environ.get("NCCL_DEBUG_SUBSYS")) and not parts.startswith("^"):
        os.environ["NCCL_DEBUG_SUBSYS"] = f"{parts},INIT"
    pattern = os.environ.setdefault("NCCL_DEBUG_FILE", str(folder / LOG).replace("%", "%%"))
    values = {"%%": "%", "%h": socket.gethostname().partition(".")[0], "%p": str(os.getpid())}
    return Path(re.sub("%[%hp]", lambda mark: values[mark[0]], pattern))


def findings(log: Path, nodes: int) -> Row:
    """Return the version and the transport. On one node, NCCL names a network and uses none."""
    # A user's own NCCL_DEBUG_FILE may be /dev/stderr.
    text = log.read_text(errors="replace") if log.is_file() else ""
    version = _VERSION.search(text)
    transport = _transport(text) if nodes > 1 else ""
    return Row(
        nccl_version=version[1] if version else "",
        transport=transport,
        warnings=flags_cell({Flag.SLOW_TRANSPORT: _TCP.search(transport)}),
    )


def _transport(text: str) -> str:
    if _ALL_ON_NVLINK.search(text):
        return "NVLink"
    network, provider = _NETWORK.search(text), _PROVIDER.search(text)
    if network is None:
        return ""
    return f"{network[1]} ({provider[1]})" if provider and network[1] != "Socket" else network[1]
