"""Keeps page faults out of a CPU kernel's time. Only glibc needs this, or allows it."""

import ctypes
import functools
import platform
from collections.abc import Sequence

# What glibc adds to a request for an aligned buffer.
_ALIGNMENT_SLACK = 96


class _Usage(ctypes.Structure):
    """glibc's `struct mallinfo`. Only newer versions have one whose counts do not wrap around."""

    _fields_ = [
        (name, ctypes.c_uint32)
        for name in (
            "arena",
            "ordblks",
            "smblks",
            "hblks",
            "hblkhd",
            "usmblks",
            "fsmblks",
            "uordblks",
            "fordblks",
            "keepcost",
        )
    ]


@functools.cache
def _glibc() -> ctypes.CDLL | None:
    if platform.libc_ver()[0] != "glibc":
        return None
    libc = ctypes.CDLL(None)
    libc.malloc.restype = libc.sbrk.restype = ctypes.c_void_p
    libc.malloc.argtypes = [ctypes.c_size_t]
    libc.sbrk.argtypes = [ctypes.c_ssize_t]
    libc.free.argtypes = [ctypes.c_void_p]
    libc.mallinfo.restype = _Usage
    return libc


def keep_freed_memory() -> None:
    """Stop glibc from unmapping large buffers, for which every call would pay in page faults."""
    if libc := _glibc():
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for option, value in ((mmap_max, 0), (trim_threshold, -1), (arena_max, 1)):
            libc.mallopt(option, value)


def make_room(sizes: Sequence[int]) -> None:
    """Grow the heap now, if buffers of these sizes would make it grow.

    A small allocation beside a freed buffer leaves the gap a few bytes short for the next one.
    That happens in the first calls, and in every call while the profiler runs.
    """
    if (libc := _glibc()) is None:
        return
    end = libc.sbrk(0)
    blocks = [(libc.malloc(size + _ALIGNMENT_SLACK), size) for size in sizes]
    for block, size in blocks:
        if block and block + size > end:
            ctypes.memset(block, 0, size)
    for block, _ in blocks:
        libc.free(block)


def release_free_pages() -> bool:
    """Give the system every page that is not in use, and say whether that is possible here."""
    if libc := _glibc():
        libc.malloc_trim(0)
    return libc is not None


def allocated_bytes() -> int:
    """Return a mark for `growth_since`."""
    usage = libc.mallinfo() if (libc := _glibc()) else None
    return usage.uordblks + usage.hblkhd if usage else 0


def growth_since(mark: int) -> int:
    """Return how many more bytes are allocated now, if that is under 2 GiB either way."""
    return (allocated_bytes() - mark + 2**31) % 2**32 - 2**31
