"""A progress bar on stderr, for a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Show = Callable[[int, int, str], None]
"""Takes done, total and a remark."""


@contextmanager
def terminal_bar(remark: str) -> Iterator[Show]:
    """It leaves no trace when it ends."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=4, redirect_stdout=False
    ) as bar:
        task = bar.add_task(remark, total=None)
        yield lambda done, total, text: bar.update(task, completed=done, total=total, description=text)
