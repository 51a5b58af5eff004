"""Progress bars on the terminal's error stream."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn


@contextmanager
def progress_bars(visible: bool) -> Iterator[Callable[[str, float], None]]:
    """Yields a function of a stage's name and the share of it that is done, or 0 if unknown."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description:<40}"), BarColumn(), TimeElapsedColumn()
    hidden = not (visible and console.is_terminal)
    with Progress(
        *columns, console=console, transient=True, disable=hidden, refresh_per_second=4
    ) as bars:

        def show(stage: str, share: float) -> None:
            if not bars.tasks or bars.tasks[-1].description != stage:
                for task in bars.tasks:
                    bars.update(task.id, total=1, completed=1, visible=task in bars.tasks[-6:])
                bars.add_task(stage, total=None)
            if share:
                bars.update(bars.task_ids[-1], total=1, completed=min(share, 0.99))

        yield show
