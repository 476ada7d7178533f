"""A rank's log, of which only the two ends are kept, so that a kernel cannot fill the disk."""

import contextlib
import os
import select
import time
from pathlib import Path

from analysis.records.text import size

BYTES_AT_EACH_END = 2**19

_CHUNK = 2**16
# No pipe holds more chunks than this, so what comes after them was written later.
_CHUNKS_IN_A_PIPE = 16


class CappedLog:
    """A pipe that the worker writes and its guard reads. Make it before the fork."""

    def __init__(self, path: Path) -> None:
        self._path = path
        # The guard keeps the writing end too, so that it never wakes for the end of the pipe.
        self._reader, self._writer = os.pipe()
        os.set_blocking(self._reader, False)
        self._room_at_start = BYTES_AT_EACH_END
        self._end = bytearray()
        self._left_out = 0
        self._append(b"")

    def fileno(self) -> int:
        """Return the descriptor that is readable when there is something to `read`."""
        return self._reader

    def capture_output(self) -> None:
        """Send here all that this process prints, what C code prints included."""
        os.dup2(self._writer, 1)
        os.dup2(self._writer, 2)
        os.close(self._writer)
        os.close(self._reader)

    def read(self) -> None:
        """Take what has been printed. The start goes to the file at once, and the end later."""
        with contextlib.suppress(BlockingIOError):
            for _ in range(_CHUNKS_IN_A_PIPE):
                self._take(os.read(self._reader, _CHUNK))

    def read_for(self, seconds: float) -> None:
        """Pause, without leaving the worker stuck on a full pipe."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            select.select([self], [], [], left)
            self.read()

    def write_end(self) -> None:
        """Complete the file."""
        self.read()
        if self._left_out:
            self._append(f"\n[scalesweep left out {size(self._left_out)} here]\n".encode())
        self._append(bytes(self._end))
        self._end, self._left_out = bytearray(), 0

    def _take(self, data: bytes) -> None:
        start = data[: self._room_at_start]
        if start:
            self._room_at_start -= len(start)
            self._append(start)
        self._end += data[len(start) :]
        excess = max(0, len(self._end) - BYTES_AT_EACH_END)
        self._left_out += excess
        del self._end[:excess]

    def _append(self, data: bytes) -> None:
        # A job is worth more than its log.
        with contextlib.suppress(OSError), self._path.open("ab") as file:
            file.write(data)
