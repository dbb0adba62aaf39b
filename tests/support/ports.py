"""Blocks of ports that no other test has, also when tests run side by side."""

import random
import socket
from contextlib import suppress
from functools import cache
from itertools import cycle, islice

from sendtrail.errors import SendtrailError
from sendtrail.local.ports import HOST, choose_ports, is_listening

_SPAN, _BLOCK = 500, 25
_SPANS = range(10_000, 15_000, _SPAN)  # below the ports of `up --port 0`
_SPARE = range(5, 10)  # the places in a block that a stack does not use


@cache
def _own_blocks():
    """Claim a span for this process, by listening on its last port, which no block uses."""
    for first in random.sample(_SPANS, len(_SPANS)):
        with suppress(OSError):
            claim = socket.create_server((HOST, first + _SPAN - 1))
            return claim, cycle(range(first, first + _SPAN, _BLOCK))
    raise AssertionError("too many test runs are under way")


def free_ports():
    _, blocks = _own_blocks()
    for first in islice(blocks, _SPAN // _BLOCK):
        with suppress(SendtrailError):
            return choose_ports(first)
    raise AssertionError("no block of ports is free")


@cache
def _own_spare_ports():
    claim, _ = _own_blocks()
    last = claim.getsockname()[1]
    return cycle(port for port in range(last + 1 - _SPAN, last) if port % _BLOCK in _SPARE)


def free_port():
    """For a replica. With a block for each, the span is used up before the first one listens."""
    for port in islice(_own_spare_ports(), _SPAN):
        if not is_listening(port):
            return port
    raise AssertionError("no port is free")
