"""In place of AnyIO, by which FastAPI would run each route in a thread."""

from collections.abc import Callable
from typing import Any

# These are imported, but only streams and dependencies use them.
CapacityLimiter = ObjectReceiveStream = list


async def run_sync(work: Callable[..., Any], *arguments: Any, **_: object) -> Any:
    return work(*arguments)
