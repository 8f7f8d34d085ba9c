"""Where a page listens, and what it asks of visitors."""

import ipaddress
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Tls:
    certificate: Path
    key: Path
    names: frozenset[str] = frozenset()
    """Host names that the page answers to, besides localhost and its address."""


@dataclass(frozen=True)
class Access:
    host: str = "127.0.0.1"
    port: int = 0
    """Port 0 stands for any free port."""
    token: str | None = field(default=None, repr=False)
    """Without one, every account on this computer can use the page."""
    tls: Tls | None = None
    public: bool = False
    """A public page is read-only, needs no token, and answers to any host name."""

    def __post_init__(self) -> None:
        if not (is_loopback(self.host) or self.public or (self.token and self.tls)):
            raise ValueError(f"{self.host} is not loopback, so it needs a token and TLS")

    def answers_to(self, name: str) -> bool:
        """Return whether a Host header is allowed. DNS rebinding needs a name, not an address."""
        if self.tls is None:
            return is_loopback(name)
        return name == "localhost" or name in self.tls.names or _address(name) is not None


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return None
