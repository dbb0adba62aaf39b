"""The local stack's ports: one block, which begins with the gateway's."""

import random
import socket
from dataclasses import dataclass

from sendtrail.errors import SendtrailError
from sendtrail.infra.service import OPS_PORT_OFFSETS
from sendtrail.infra.settings import (
    CONSOLE_PORT_OFFSET,
    PORTAL_PORT_OFFSET,
    SENDER_PORT_OFFSET,
    STAND_IN_PORT_OFFSET,
)

HOST = "127.0.0.1"
_KAFKA, _CONTROLLER, _POSTGRES = 20, 21, 22
_OFFSETS = (
    0,
    SENDER_PORT_OFFSET,
    CONSOLE_PORT_OFFSET,
    STAND_IN_PORT_OFFSET,
    PORTAL_PORT_OFFSET,
    *OPS_PORT_OFFSETS.values(),
    _KAFKA,
    _CONTROLLER,
    _POSTGRES,
)
# Below the ports of outgoing connections, one of which could take ours during a restart.
_FREE_RANGE = range(15_000, 32_000)


@dataclass(frozen=True)
class Ports:
    gateway: int

    @property
    def kafka(self) -> int:
        return self.gateway + _KAFKA

    @property
    def controller(self) -> int:
        return self.gateway + _CONTROLLER

    @property
    def postgres(self) -> int:
        return self.gateway + _POSTGRES

    def metrics_url(self, service: str) -> str:
        return f"http://{HOST}:{self.gateway + OPS_PORT_OFFSETS[service]}/metrics"


def choose_ports(first: int) -> Ports:
    """Return the block that begins at `first`, or for 0 any free one."""
    if not first:
        candidates = random.SystemRandom().sample(_FREE_RANGE, 100)
        first = next((port for port in candidates if not _obstacle(port)), candidates[0])
    if obstacle := _obstacle(first):
        raise SendtrailError(f"{obstacle}. Choose other ports with --port, or any with --port 0.")
    return Ports(first)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _obstacle(first: int) -> str | None:
    for offset in _OFFSETS:
        try:
            socket.create_server((HOST, first + offset)).close()
        except (OSError, OverflowError) as error:
            return f"Cannot use port {first + offset}: {str(error).partition(' (while')[0]}"
    return None
