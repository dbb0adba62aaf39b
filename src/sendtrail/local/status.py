"""The state of the local stack's processes."""

from dataclasses import dataclass
from pathlib import Path

from sendtrail.domain.health.services import SERVICES
from sendtrail.local import probes
from sendtrail.local.process import ProcessRecord
from sendtrail.local.supervisor import read_roster


@dataclass(frozen=True)
class ProcessStatus:
    name: str
    pid: int
    metrics_url: str | None
    ready: bool


@dataclass(frozen=True)
class StackStatus:
    supervised: bool
    processes: list[ProcessStatus]

    def unready(self) -> list[str]:
        readiness = dict.fromkeys(SERVICES, False) | {p.name: p.ready for p in self.processes}
        return [name for name, ready in readiness.items() if not ready]


def stack_status(folder: Path) -> StackStatus:
    roster = read_roster(folder)
    if not roster:
        return StackStatus(supervised=False, processes=[])
    return StackStatus(roster.supervisor.is_running(), [_status(p) for p in roster.processes])


def _status(record: ProcessRecord) -> ProcessStatus:
    ready = record.is_running() and (not record.metrics_url or probes.is_ready(record.metrics_url))
    return ProcessStatus(record.name, record.pid, record.metrics_url, ready)
