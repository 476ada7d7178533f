"""The progress bar, and each failure as it happens."""

import os
import sys
import time
from collections.abc import Collection
from pathlib import Path
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar
from rich.table import Column

from analysis.records.schema import FAILURES, Row, Status
from analysis.records.text import one_line

# With this variable, the bar is drawn with no control characters but a carriage return.
PLAIN_BAR = "SCALESWEEP_PLAIN_BAR"

_SECONDS_BETWEEN_LINES = 2
_BAR_WIDTH = 24


class Progress:
    """A bar in a terminal, and a line now and then in a log file."""

    def __init__(self, total: int, already_said: Collection[str] = ()) -> None:
        self._console = Console(
            stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        self._bar = Bar(
            BarColumn(16),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn(
                "{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)
            ),
            console=self._console,
            # A thread that redraws would take a core's time from the job that is being measured.
            auto_refresh=False,
            expand=True,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("", total=total)
        self._total = total
        self._done = self._failed = 0
        self._has_bar = False
        self._last_line, self._last_line_time = "", 0.0
        self.said = set(already_said)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.show("", last=True)
        if self._console.is_terminal:
            self._bar.stop()

    def say(self, text: str, style: str | None = None) -> None:
        """Print a line above the bar."""
        self._console.print("\n" * self._has_bar + text, style=style)
        self._has_bar = False

    def show(self, activity: str, last: bool = False) -> None:
        """Update the counts, and say what is going on."""
        counts = f"{self._done} done, {self._failed} failed"
        text = f"{counts}, {activity}" if activity else counts
        ended = self._done + self._failed
        self._bar.update(self._task, completed=ended, description=text, refresh=True)
        if PLAIN_BAR in os.environ:
            bar = ("█" * (_BAR_WIDTH * ended // self._total)).ljust(_BAR_WIDTH, "·")
            self._has_bar = not last
            print(f"\r{bar} {ended}/{self._total}: {counts}", end="\n" * last, file=sys.stderr)
            return
        is_due = last or time.monotonic() - self._last_line_time > _SECONDS_BETWEEN_LINES
        if not self._console.is_terminal and text != self._last_line and is_due:
            self._last_line, self._last_line_time = text, time.monotonic()
            self.say(f"[{ended}/{self._total}] {text}")

    def ended(self, row: Row, folder: Path) -> None:
        """Count a job. Each failure is printed, and each other reason once."""
        if row.status in FAILURES:
            self._failed += 1
            self.say(f"{row.status}: {one_line(row.reason)}\n  in {folder}", "red")
            return
        self._done += 1
        if row.reason and row.reason not in self.said:
            self.said.add(row.reason)
            label = "skipped" if row.status == Status.SKIPPED else "warning"
            self.say(f"{label}: {one_line(row.reason)}")
