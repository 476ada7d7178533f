"""Memory that a worker writes and its guard reads, which outlasts a crash of the worker."""

import json
import mmap
import struct
import time
from dataclasses import dataclass

from analysis.records.text import one_line
from runner._secrets import scrubbed

# The step, whether the worker has finished, and the words for its stage.
_PROGRESS = struct.Struct("Q?55p")
_LONGEST_REASON = 500


@dataclass(frozen=True)
class Failure:
    """An exception that ended a worker."""

    status: str
    reason: str
    time: float


class WorkerState:
    """How far the worker has come, and why it failed. Make it before the fork."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, 8192)
        self.advance("starting")

    @property
    def step(self) -> int:
        """The number of stages and barriers that the worker has reached."""
        return _PROGRESS.unpack_from(self._memory)[0]

    @property
    def has_finished(self) -> bool:
        """Whether the worker has done all its work."""
        return _PROGRESS.unpack_from(self._memory)[1]

    @property
    def stage(self) -> str:
        """What the worker is doing, in words that can follow "while"."""
        return _PROGRESS.unpack_from(self._memory)[2].decode()

    @property
    def failure(self) -> Failure | None:
        """The failure, if the worker has recorded the whole of one."""
        text = self._memory[_PROGRESS.size :].rstrip(b"\0")
        return Failure(*json.loads(text)) if text.endswith(b"]") else None

    def advance(self, stage: str | None = None) -> None:
        """Count a step, which is a new stage if one is named."""
        _PROGRESS.pack_into(self._memory, 0, self.step + 1, False, (stage or self.stage).encode())

    def finish(self) -> None:
        """Record that all the work is done."""
        _PROGRESS.pack_into(self._memory, 0, self.step + 1, True, b"ending")

    def fail(self, status: str, reason: str) -> None:
        """Record why the worker is about to end."""
        record = [status, one_line(scrubbed(reason))[:_LONGEST_REASON], time.time()]
        self._memory.seek(_PROGRESS.size)
        self._memory.write(json.dumps(record).encode())
