"""Blocks of ports that no other test has, also when tests run side by side."""

import os
import random
from contextlib import suppress
from itertools import cycle, islice

from sendtrail.errors import SendtrailError
from sendtrail_local.ports import choose_ports

_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_WORKERS = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
_BLOCKS = range(10_000, 15_000, 25)[_WORKER::_WORKERS]  # below those of `up --port 0`
_TURNS = cycle(random.sample(_BLOCKS, len(_BLOCKS)))


def free_ports():
    for first in islice(_TURNS, len(_BLOCKS)):
        with suppress(SendtrailError):
            return choose_ports(first)
    raise AssertionError("no block of ports is free")
