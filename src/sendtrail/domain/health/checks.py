"""The one judgement of health, for `status`, `doctor` and the console.

It reads what the services have recorded in the database, and calls neither Kafka nor Resend.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sendtrail.domain.gaps import store as gap_store
from sendtrail.domain.health.findings import Finding, Result, worst_first
from sendtrail.domain.health.jobs import check_jobs
from sendtrail.domain.health.push import check_push
from sendtrail.domain.health.reputation import check_reputation
from sendtrail.domain.health.services import CONSUMERS, PIPELINE
from sendtrail.domain.health.webhook import (
    check_gateway,
    check_silence,
    check_webhook,
    last_arrival,
)
from sendtrail.domain.push.leases import read_status as read_push_status
from sendtrail.domain.recovery.completeness import Completeness, read_completeness
from sendtrail.domain.recovery.probing import read_probe
from sendtrail.domain.recovery.webhook_check import read_webhook_check
from sendtrail.domain.reputation.standings import Standing, read_ranking
from sendtrail.domain.routing import unrouted_events as unrouted_events
from sendtrail.domain.sending.backlog import Backlog, read_backlog
from sendtrail.domain.tenants.reach import ALL_TENANTS, Reach
from sendtrail.infra.consuming.positions import is_stale, read_halt_reason, read_watermark
from sendtrail.infra.database import Database, transaction
from sendtrail.infra.disks import STORES, Disk, measure_disks
from sendtrail.infra.durations import spell_duration
from sendtrail.infra.invocation import command
from sendtrail.infra.settings import Settings

_MOST_COUNTED = 100
_WEBHOOK_KNOWN_FOR = timedelta(minutes=3)
_PROOF_KNOWN_FOR = timedelta(hours=1)
_LONGEST_WAIT = timedelta(minutes=15)
_GIB = 2**30
GAP_TITLES = {
    "no_outcome": "Sends with no outcome",
    "no_sent": "Outcomes with no send",
    "delayed": "Delayed deliveries",
}
_UNROUTED = {
    "tenant_cap": (
        "New tenants' events are unrouted, since the cap on tenants is reached.",
        "Raise SENDTRAIL_MAX_TENANTS and restart the router",
    ),
    "topic_refused": (
        "Events are unrouted, since their tenant's topic refuses them.",
        "Mend the topic that the router's log names",
    ),
}


@dataclass(frozen=True)
class Health:
    findings: list[Finding]  # the worst first, and at least one for each check
    completeness: Completeness
    sending: Backlog
    gaps: dict[str, int]
    ranking: list[Standing]


def assess(db: Database, settings: Settings, reach: Reach) -> Health:
    """The reach narrows down only the gaps; all else concerns everyone."""
    completeness, backlog = read_completeness(db), read_backlog(db)
    gaps, arrived_at = (
        gap_store.count_gaps(db, gap_store.Filter(reach)),
        last_arrival(db),
    )
    ranking = read_ranking(db, settings, ALL_TENANTS)
    findings = [
        *_consumers(db, settings),
        *_webhook(db, settings),
        check_gateway(read_probe(db), arrived_at),
        check_silence(db, arrived_at),
        *_or_ok(_routing(db, settings), "routing", "No event is unrouted."),
        *_or_ok(_recovery(completeness), "recovery", _none_missing(completeness)),
        *check_gaps(db, gaps, cure=command("gaps", "list", data_dir=settings.data_dir)),
        *_or_ok(_sending(backlog), "sending", "No mail is held or late."),
        *check_reputation(db, settings, ranking),
        check_push(read_push_status(db)),
        *_or_ok(check_jobs(db, settings), "jobs", "No job is stuck."),
        *check_disks(settings),
    ]
    return Health(worst_first(findings), completeness, backlog, gaps, ranking)


def check_disks(settings: Settings) -> Iterator[Finding]:
    disks = measure_disks(settings)
    by_device: dict[int, dict[str, Disk]] = {}  # Stores on one disk get one finding.
    for store, disk in disks.items():
        by_device.setdefault(disk.device, {})[store] = disk
    for sharing in by_device.values():
        yield judge_disk(_spell_stores(list(sharing)), next(iter(sharing.values())))
    if unseen := [store for store in STORES if store not in disks]:
        yield Finding(
            "disk",
            "unknown",
            f"The free disk space of {_spell_stores(unseen)} cannot be seen from here.",
            "Watch it where they run, or set SENDTRAIL_DISK_PATH to a folder on their disk.",
        )


def judge_disk(stores: str, disk: Disk) -> Finding:
    """Judge as the alerts SendtrailDiskFilling and SendtrailDiskAlmostFull do."""
    detail = f"The disk of {stores} has {disk.free / _GIB:,.1f} of {disk.size / _GIB:,.1f} GiB free"
    cure = f"Make room on the disk of {disk.path}, or enlarge it."
    if disk.free < min(_GIB, 0.05 * disk.size):
        return Finding("disk", "failed", f"{detail}. When it is full, no event gets in.", cure)
    if disk.free < 0.15 * disk.size:
        return Finding("disk", "warning", f"{detail}.", cure)
    return Finding("disk", "ok", f"{detail}.")


def _or_ok(faults: Iterator[Finding], check: str, detail: str) -> list[Finding]:
    return list(faults) or [Finding(check, "ok", detail)]


def _spell_stores(stores: list[str]) -> str:
    return " and ".join(map(str.capitalize, stores))


def _consumers(db: Database, settings: Settings) -> Iterator[Finding]:
    if halt_reason := read_halt_reason(db):
        yield Finding(
            "services", "failed", halt_reason, command("repair", data_dir=settings.data_dir)
        )
    watermarks = {name: read_watermark(db, name) for name in CONSUMERS}
    # A deployment need not run the sender.
    expected = [name for name, watermark in watermarks.items() if watermark or name in PIPELINE]
    stale = [name for name in expected if is_stale(watermarks[name])]
    for name in stale:
        detail = f"The {name} is stopped or over a minute behind."
        yield Finding("services", "failed", detail, "Start it, or read its log for the cause.")
    if not (halt_reason or stale):
        yield Finding("services", "ok", f"These keep up: {', '.join(expected)}.")


def _webhook(db: Database, settings: Settings) -> Iterator[Finding]:
    webhook = read_webhook_check(db)
    findings = list(check_webhook(webhook, settings)) if webhook else []
    if webhook and datetime.now(UTC) - webhook.seen_at < _WEBHOOK_KNOWN_FOR:
        yield from findings
        return
    yield from (finding for finding in findings if finding.result != "ok")
    detail = "The reconciler has not seen our webhook at Resend lately, so its state is unknown."
    yield Finding("webhook", "unknown", detail)


def _routing(db: Database, settings: Settings) -> Iterator[Finding]:
    replay = command("replay", "--unrouted", data_dir=settings.data_dir)
    # Older ones only warn, since there may be no tenant that they should go to.
    recent = """
        SELECT FROM sendtrail.unrouted
        WHERE reason = %s AND reason IN ('tenant_cap', 'topic_refused') AND now() - interval '1 day'
            < (SELECT received_at FROM sendtrail.events WHERE event_id = unrouted.event_id LIMIT 1)
        LIMIT 1
    """
    with transaction(db):
        reasons = [reason for reason in _UNROUTED if db.execute(recent, [reason]).rowcount]
    for detail, cure in map(_UNROUTED.__getitem__, reasons):
        yield Finding("routing", "failed", detail, f"{cure}, then run:\n{replay}")
    if count := len(list(unrouted_events.list_unrouted(db, _MOST_COUNTED))):
        detail = f"Events that reached no tenant: {count:,}{' or more' * (count == _MOST_COUNTED)}."
        dismiss = command("unrouted", "dismiss", data_dir=settings.data_dir)
        cure = (
            f"Give them a tenant, or set SENDTRAIL_DEFAULT_TENANT, and run:\n{replay}\n"
            f"Dismiss those that will never have one:\n{dismiss}"
        )
        yield Finding("routing", "warning", detail, cure)


def _none_missing(state: Completeness) -> str:
    if state.unprovable:
        return "No event waits to be brought back, but some past times are unprovable."
    return "No event is known to be missing."


def _recovery(state: Completeness) -> Iterator[Finding]:
    if state.obstacle and state.detail:
        # The reconciler is optional, and the archiver has a finding of its own.
        mild = state.obstacle in ("no_api_key", "stopped", "archiver_behind")
        cure = "See SendtrailReconcilerStuck in the runbook."
        if mild:
            cure = "Run the archiver, and the reconciler with RESEND_API_KEY."
        yield Finding("recovery", "warning" if mild else "failed", state.detail, cure)
    elif not state.checked_until or datetime.now(UTC) - state.checked_until > _PROOF_KNOWN_FOR:
        detail = "The last hour has not been checked against Resend, so events may be missing."
        yield Finding("recovery", "unknown", detail)
    if missing := state.retrying + state.to_fetch:
        detail = f"Events that Resend lists and we do not have yet: {missing:,}."
        yield Finding("recovery", "warning", detail, "A working reconciler brings them back.")
    if not state.keeping_up:
        detail = "Events come faster than they are checked."
        yield Finding("recovery", "warning", detail, "Raise SENDTRAIL_RECONCILE_SHARE.")


def check_gaps(db: Database, counts: dict[str, int], cure: str | None) -> list[Finding]:
    findings = [
        Finding("gaps", "warning", f"{what}: {counts[kind]:,}.", cure)
        for kind, what in GAP_TITLES.items()
        if counts[kind]
    ]
    if is_stale(read_watermark(db, "gap-monitor")):
        findings += [Finding("gaps", "unknown", "Recent mail has not been checked for gaps.")]
    return findings or [Finding("gaps", "ok", "No gap is open.")]


def _sending(backlog: Backlog) -> Iterator[Finding]:
    def finding(result: Result, detail: str, alert: str) -> Finding:
        return Finding("sending", result, detail, f"See Sendtrail{alert} in the runbook.")

    if backlog.stoppage:
        yield finding("failed", f"Mail is held. {backlog.stoppage.detail}", "SendingStopped")
    elif backlog.longest_wait > _LONGEST_WAIT:
        detail = f"A message has been due for {spell_duration(backlog.longest_wait)}."
        yield finding("failed", detail, "SendingSlow")
    if count := backlog.unknown:
        yield finding("failed", f"Messages that may not have left: {count:,}.", "MessagesUnknown")
    if count := backlog.domain_not_verified:
        detail = f"Messages held for an unverified domain: {count:,}."
        yield finding("failed", detail, "DomainUnverified")
    if count := backlog.hourly_cap:
        detail = f"Messages held by their tenant's hourly cap: {count:,}."
        yield finding("warning", detail, "HourlyCapReached")
    if backlog.pauses:
        detail = f"Dispatch is paused, and holds {backlog.paused:,}."
        yield finding("warning", detail, "SendingPaused")
