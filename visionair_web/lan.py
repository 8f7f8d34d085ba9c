"""Finding this computer's address on its home network, without sending anything."""

from collections.abc import Iterable
from ipaddress import ip_address, ip_network

import ifaddr

# RFC 1918, with the ranges that home routers use most first.
_PRIVATE = tuple(map(ip_network, ("192.168.0.0/16", "10.0.0.0/8", "172.16.0.0/12")))
# These adapters belong to containers, virtual machines and VPNs, which a phone cannot reach.
_VIRTUAL = ("docker", "br-", "bridge", "veth", "virbr", "vbox", "vmnet", "tun", "utun", "wg")
_VIRTUAL_ON_WINDOWS = ("virtual", "vpn")


def lan_address() -> str | None:
    return home_address(
        (adapter.nice_name, address.ip)
        for adapter in ifaddr.get_adapters()
        for address in adapter.ips
        if isinstance(address.ip, str)
    )


def home_address(adapters: Iterable[tuple[str, str]]) -> str | None:
    """Return the likeliest home address among (adapter, IPv4 address), and never a public one."""
    real = [
        address
        for name, address in adapters
        if not name.startswith(_VIRTUAL) and not any(w in name.lower() for w in _VIRTUAL_ON_WINDOWS)
    ]
    return next((one for block in _PRIVATE for one in real if ip_address(one) in block), None)
