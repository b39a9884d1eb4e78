"""Messages and progress bars, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

_LONG_WAIT_S = 30


class Progress:
    def __init__(self, *, quiet: bool = False) -> None:
        self._quiet = quiet
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False)

    def say(self, message: str) -> None:
        self._console.print(message, soft_wrap=True)

    def warn_of_wait(self, work: str, seconds: float) -> None:
        if seconds > _LONG_WAIT_S:
            self.say(f"{work}: about {duration(seconds)}, less if cached.")

    @contextmanager
    def bar(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        """Yield a function that advances a bar. An empty label shows none."""
        with bars.Progress(
            bars.TextColumn("{task.description:<22}", markup=False),
            bars.BarColumn(bar_width=30),
            bars.MofNCompleteColumn(),
            bars.TimeRemainingColumn(elapsed_when_finished=True),
            console=self._console,
            disable=self._quiet or not label or not total,
            refresh_per_second=4,
            speed_estimate_period=3600,
        ) as display:
            task = display.add_task(label, total=total)
            yield lambda steps: display.advance(task, steps)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(5, 5 * round(seconds / 5))} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
