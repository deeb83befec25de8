"""Progress bars, and users' text made safe to print."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from lookalike.progress import Progress


def printable(text: str) -> str:
    """Control characters in a name must not drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


class _Bars(Progress):
    """One bar for each kind of work, which grows as more cut-offs need it."""

    def __init__(self, display: Any) -> None:
        self.display = display
        self.bars: dict[str, Any] = {}
        self.totals: dict[str, int] = {}
        self.open: ContextVar[str] = ContextVar("this thread's stage", default="")

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        if name not in self.bars:
            self.bars[name], self.totals[name] = self.display.add_task(name.replace("_", " "), total=None), 0
        outer = self.open.set(name)
        self.add_tasks(1)
        try:
            yield
            self.finish_tasks(1)
        finally:
            self.open.reset(outer)

    def add_tasks(self, count: int) -> None:
        if name := self.open.get():
            self.totals[name] += count
            self.display.update(self.bars[name], total=self.totals[name])

    def finish_tasks(self, count: int) -> None:
        if name := self.open.get():
            self.display.advance(self.bars[name], count)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    from rich import console, progress

    screen = console.Console(stderr=True)
    columns = (
        progress.SpinnerColumn(finished_text="✓"),
        "{task.description}",
        progress.BarColumn(),
        progress.TaskProgressColumn(),
    )
    with progress.Progress(
        *columns, console=screen, transient=True, disable=not screen.is_terminal, refresh_per_second=4
    ) as display:
        yield _Bars(display)
