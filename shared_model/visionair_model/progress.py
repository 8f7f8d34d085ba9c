"""How long jobs report progress without knowing who is listening."""

from collections.abc import Callable

OnProgress = Callable[[str, int, int], None]
"""Called with a stage's name, the items done and the items in all."""
Say = Callable[[str], None]
"""Called with one line for the user's log."""


def no_progress(stage: str, done: int, total: int) -> None:
    """Report to nobody."""
