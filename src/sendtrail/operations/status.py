"""The state and the health of an installation."""

from dataclasses import dataclass, field
from datetime import datetime

from pydantic import Field

from sendtrail.domain.gaps import store as gap_store
from sendtrail.domain.health.checks import assess, check_gaps
from sendtrail.domain.health.findings import Finding
from sendtrail.domain.health.status import ConsumerStatus, read_consumers
from sendtrail.domain.recovery.completeness import Completeness
from sendtrail.domain.reputation.standings import Standing
from sendtrail.domain.sending.backlog import Backlog
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.errors import SendtrailError
from sendtrail.infra.consuming.positions import read_halt_reason
from sendtrail.infra.installation import read_installation
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.settings import Mode
from sendtrail.operations.caller import Context
from sendtrail.operations.doctor import examine
from sendtrail.operations.operation import Request, query


class GetStatus(Request):
    tenant: str | None = Field(None, max_length=1000)
    """Count only this tenant's gaps."""
    consumers: bool = True
    """Whether to ask Kafka how far behind the services are."""


@dataclass(frozen=True, kw_only=True)
class Status:
    ready: bool | None = None  # No check has failed.
    problems: list[str] = field(default_factory=list)
    mode: Mode | None = None
    installed_at: datetime | None = None
    consumers: list[ConsumerStatus] = field(default_factory=list)
    gaps: dict[str, int]
    completeness: Completeness | None = None
    sending: Backlog | None = None
    reputation: list[Standing] = field(default_factory=list)  # the five worst tenants
    damage: str | None = None
    health: list[Finding]  # the worst first


@dataclass(frozen=True)
class Checkup:
    passed: bool
    findings: list[Finding]


@query("status:read", for_tenants=True)
def get_status(context: Context, request: GetStatus) -> Status:
    """Return the installation's state and health. The answer is 200 even if a check has failed.

    A key that is bound to a tenant gets its own `gaps`, and a judgement of those in `health`.
    Every other field is null or empty for it.
    """
    db, settings, reach = context.db, context.settings, context.caller.narrow(request.tenant)
    if context.caller.reach is not ALL_TENANTS:
        gaps = gap_store.count_gaps(db, gap_store.Filter(reach))
        return Status(gaps=gaps, health=check_gaps(db, gaps, cure=None))
    installation, health = read_installation(db), assess(db, settings, reach)
    consumers, findings = [], health.findings
    try:
        consumers = read_consumers(db, Cluster(settings), settings) if request.consumers else []
    except SendtrailError as error:
        findings = [Finding("kafka", "failed", str(error)), *findings]
    problems = [finding.detail for finding in findings if finding.result == "failed"]
    return Status(
        ready=not problems,
        problems=problems,
        mode=installation.mode,
        installed_at=installation.installed_at,
        consumers=consumers,
        gaps=health.gaps,
        completeness=health.completeness,
        sending=health.sending,
        reputation=health.ranking[:5],
        damage=read_halt_reason(db),
        health=findings,
    )


@query("status:read")
def run_doctor(context: Context, request: Request) -> Checkup:
    """Check the set-up in Postgres, in Kafka and at Resend, with the settings of this service."""
    findings = list(examine(context.settings))
    return Checkup(all(finding.result != "failed" for finding in findings), findings)
