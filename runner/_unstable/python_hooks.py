"""Tells a worker what its Python opens, imports and reads, and stops the fork server.

Each hook lasts as long as the process.
"""

import functools
import multiprocessing.forkserver
import os
import signal
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from runner._unstable.missing import needed_for

# The modules whose frames are on the stack when Python imports, and when a mapping's `get` is used.
IMPORTERS = ("importlib._bootstrap", "_frozen_importlib")
MAPPINGS = "_collections_abc"


def on_files(
    opening: Callable[[Any, int, FrameType], None], starting_a_process: Callable[[], None]
) -> None:
    """Call `opening` with the path, the flags of `os.open` and the caller, before a file is used.

    A library written in C opens its files unseen. Its wrapper often encodes the path first, as
    h5py's does, and that counts as opening the file to read and write.
    """

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event not in _AUDITED:
            return
        if event == "open":
            opening(args[0], args[2], sys._getframe(1))
        elif event == "os.rename":
            opening(args[1], os.O_WRONLY, sys._getframe(1))
        else:
            starting_a_process()

    def fsencode(filename: Any) -> bytes:
        caller = sys._getframe(1)
        if caller.f_globals.get("__name__", "").partition(".")[0] not in sys.stdlib_module_names:
            opening(filename, os.O_RDWR, caller)
        return real_fsencode(filename)

    real_fsencode, os.fsencode = os.fsencode, fsencode
    sys.addaudithook(audit)


_AUDITED = frozenset(["open", "os.rename", "subprocess.Popen", "os.system", "os.posix_spawn"])


def on_searches(
    listing: Callable[[Any, FrameType], None], missing: Callable[[Any, FrameType], None]
) -> None:
    """Call these with the path and the caller, for a folder's listing and for an absent file."""

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event in ("os.listdir", "os.scandir"):
            listing("." if args[0] is None else args[0], sys._getframe(1))

    # Python has no audit event for `os.stat`.
    def telling(test: Callable[..., bool]) -> Callable[..., bool]:
        @functools.wraps(test)
        def told(path: Any, **options: Any) -> bool:
            if not (is_there := test(path, **options)):
                missing(path, sys._getframe(1))
            return is_there

        return told

    sys.addaudithook(audit)
    for owner, name in (
        (os.path, "exists"),
        (os.path, "isfile"),
        (Path, "exists"),
        (Path, "is_file"),
    ):
        setattr(owner, name, telling(getattr(owner, name)))


def on_variables(
    reading: Callable[[str, FrameType], None], listing: Callable[[FrameType], None]
) -> None:
    """Call these with the caller, when `os.environ` is asked for one name or for all of them."""
    plain: Any = type(os.environ)

    class Environ(plain):
        def __getitem__(self, name: str) -> str:
            reading(name, sys._getframe(1))
            return super().__getitem__(name)

        def __iter__(self) -> Iterator[str]:
            listing(sys._getframe(1))
            return super().__iter__()

    # The object stays the same one, since modules hold it by `from os import environ`.
    os.environ.__class__ = Environ


def on_modules(
    wanted: Callable[[str, str], bool], loading: Callable[[str, str, bytes], None]
) -> None:
    """Call `loading` with the name, path and source of each `wanted` module, and run that source.

    Python would trust a .pyc of the same second and size, and run the code from before an edit.
    """
    real_get_code = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        if not wanted(fullname, loader.path):
            return real_get_code(loader, fullname)
        source = loader.get_data(loader.path)
        loading(fullname, loader.path, source)
        return loader.source_to_code(source, loader.path)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]


def stop_fork_server() -> None:
    """End the server. Left alone, it would finish its imports, and hold our output open."""
    with needed_for("giving a secret or `env_set` to local jobs", "Python"):
        server: Any = multiprocessing.forkserver._forkserver
        if server._forkserver_pid:
            os.kill(server._forkserver_pid, signal.SIGKILL)
            server._stop()
