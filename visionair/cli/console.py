"""Results go to standard output; progress and warnings to standard error."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING

from rich.console import Console

from visionair_model.progress import OnProgress

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

# No markup or emoji codes: file names and users' text are printed as they are.
out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def say(message: str) -> None:
    """Print one line to standard error."""
    err.print(message)


def warn(message: str) -> None:
    say(f"warning: {message}")


@contextmanager
def progress() -> Iterator[OnProgress]:
    """Draw one bar per stage on a terminal; in a log, name each stage once."""
    with ExitStack() as shown:
        bars = cache(lambda: shown.enter_context(_bars()))  # most commands never need them
        tasks: dict[str, TaskID] = {}

        def advance(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars().add_task(stage)
                if not err.is_terminal:
                    say(f"{stage}...")
            bars().update(tasks[stage], completed=done, total=total)

        yield advance


def _bars() -> "Progress":
    from rich import progress as rich

    columns = (
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeRemainingColumn(),
    )
    return rich.Progress(
        *columns, console=err, transient=True, redirect_stdout=False, disable=not err.is_terminal
    )
