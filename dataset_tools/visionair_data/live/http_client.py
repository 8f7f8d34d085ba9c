"""How a device speaks HTTP. The phone app has its own of this module, which asks the browser."""

from httpx import Client

__all__ = ["Client"]
