"""The progress bar, and each failure as it happens."""

import time
from collections import Counter
from pathlib import Path
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar
from rich.table import Column

from analysis._rows import FAILURES, Row
from analysis._text import one_line


class Progress:
    def __init__(self, total: int) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        columns = (
            BarColumn(16),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)),
        )
        # A thread that redraws would take a core's time from the job that is being measured.
        self._bar = Bar(
            *columns, console=self._console, auto_refresh=False, expand=True, disable=not self._console.is_terminal
        )
        self._task = self._bar.add_task("", total=total)
        self._total = total
        self._last_line = ("", 0.0)
        self._skips: set[str] = set()
        self._ended: Counter[str] = Counter()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.show("", last=True)
        if self._console.is_terminal:
            self._bar.stop()

    def say(self, text: str, style: str | None = None) -> None:
        self._console.print(text, style=style)

    def show(self, activity: str, last: bool = False) -> None:
        counts = f"{self._ended['done']} done, {self._ended['failed']} failed"
        text = f"{counts}, {activity}" if activity else counts
        self._bar.update(self._task, completed=self._ended.total(), description=text, refresh=True)
        # A log file gets a line now and then instead of a bar.
        shown, when = self._last_line
        if not self._console.is_terminal and text != shown and (last or time.monotonic() - when > 2):
            self._last_line = text, time.monotonic()
            self.say(f"[{self._ended.total()}/{self._total}] {text}")

    def ended(self, row: Row, folder: Path) -> None:
        failed = row["status"] in FAILURES
        self._ended["failed" if failed else "done"] += 1
        if failed:
            self.say(f"{row['status']}: {one_line(row['reason'] or '')}\n  in {folder}", "red")
        elif row["status"] == "skipped" and row["reason"] not in self._skips:
            self._skips.add(row["reason"])
            self.say(f"skipped: {one_line(row['reason'] or '')}")
