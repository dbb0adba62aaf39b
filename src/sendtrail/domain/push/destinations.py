"""Where a request may go and what it may carry, given that a tenant chooses both."""

import re
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

from yarl import URL

type Address = IPv4Address | IPv6Address
type Networks = Sequence[IPv4Network | IPv6Network]

_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
_AZURE_HOST = IPv4Address("168.63.129.16")  # It looks public, and serves a machine's settings.
_HOST_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,100}")
_OWN_HEADERS = re.compile(
    "host|connection|keep-alive|upgrade|expect|te|trailer|transfer-encoding"
    "|(content|proxy|svix|webhook)-.*",
    re.IGNORECASE,
)
_MOST_HEADER_BYTES = 8192


def may_connect(address: Address, *, https: bool, allowed: Networks) -> bool:
    """HTTPS may go to a public address. Both schemes may go to the allowed networks."""
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    return any(address in network for network in allowed) or (https and _is_public(address))


def _is_public(address: Address) -> bool:
    if isinstance(address, IPv4Address):
        return address.is_global and not address.is_multicast and address != _AZURE_HOST
    if address in _NAT64:
        return _is_public(IPv4Address(address.packed[-4:]))
    return address in _GLOBAL_UNICAST and address.is_global


def check_url(text: str, allowed: Networks) -> None:
    """Raise ValueError for a URL that can never work. A name is judged at each connection."""
    if re.search(r"[\s\x00-\x1f\x7f\\]", text):
        raise ValueError("it holds a space, a backslash or a control character")
    try:
        url = URL(text)
        host, port = url.raw_host, url.port
    except ValueError:
        raise ValueError("it is not a URL") from None
    if url.scheme not in ("http", "https") or not host:
        raise ValueError("it must begin with https:// and a host")
    if url.user or url.password:
        raise ValueError("it holds a user or a password: send an Authorization header instead")
    address, https = _address_of(host), url.scheme == "https"
    if not port or not (address or (_HOST_NAME.fullmatch(host) and len(host) <= 253)):
        raise ValueError("its host or port is not valid")
    if address is None:
        if not https and all(network.is_loopback for network in allowed):
            raise ValueError("it must begin with https://")
    elif not may_connect(address, https=https, allowed=allowed):
        is_public = _is_public(address)
        raise ValueError("it must begin with https://" if is_public else "its host is not public")


def _address_of(host: str) -> Address | None:
    """Return the address, if it is known without a look-up."""
    if host.rstrip(".").rpartition(".")[2] == "localhost":
        return IPv4Address("127.0.0.1")
    with suppress(ValueError):
        return ip_address(host)
    with suppress(OSError):
        return IPv4Address(socket.inet_aton(host))  # as in 127.1 or 0x7f000001
    return None


def check_headers(headers: Mapping[str, str]) -> None:
    """Raise ValueError. A value may be a secret, so no message quotes one."""
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError("a name may hold only letters, digits and marks such as - and _")
        if _OWN_HEADERS.fullmatch(name):
            raise ValueError(f"{name} cannot be set")
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"the value of {name} must be one line of ASCII")
    if len({name.lower() for name in headers}) < len(headers):
        raise ValueError("a name is given twice")
    if sum(len(name) + len(value) for name, value in headers.items()) > _MOST_HEADER_BYTES:
        raise ValueError(f"they come to more than {_MOST_HEADER_BYTES:,} bytes")
