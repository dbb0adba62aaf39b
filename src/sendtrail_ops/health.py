"""Is anything wrong now? Answered from the database alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from sendtrail.consuming.positions import is_stale, read_damage, read_watermark
from sendtrail.database import Database
from sendtrail.durations import spell_duration
from sendtrail_archiver import queries
from sendtrail_gap_monitor import store as gap_store
from sendtrail_ops.services import CONSUMERS, PIPELINE
from sendtrail_reconciler.completeness import Completeness
from sendtrail_reconciler.watching import read_watched
from sendtrail_router import strays
from sendtrail_sender.backlog import read_backlog

_SILENCE = timedelta(hours=1)
_MOST_COUNTED = 100


@dataclass(frozen=True)
class Problem:
    severity: Literal["page", "warning"]
    text: str
    about: Literal["gaps", "unrouted", "messages"] | None = None


def problems(db: Database, completeness: Completeness, tenant: str | None) -> list[Problem]:
    """Return the worst first. The tenant narrows down only the gaps; all else concerns everyone."""
    found = [*_pipeline(db), *_recovery(db, completeness), *_gaps(db, tenant), *_sending(db)]
    return sorted(found, key=lambda problem: problem.severity)


def _pipeline(db: Database) -> Iterator[Problem]:
    if damage := read_damage(db):
        yield Problem("page", damage)
    for name in CONSUMERS:
        if is_stale(watermark := read_watermark(db, name)) and (watermark or name in PIPELINE):
            yield Problem("page", f"The {name} is stopped or over a minute behind.")
    for last in list(queries.list_events(db, 1, queries.Filter())):
        if (quiet := datetime.now(UTC) - last["received_at"]) > _SILENCE:
            hours = spell_duration(quiet - quiet % _SILENCE)
            yield Problem("warning", f"No event has arrived for over {hours}.")
    if count := len(list(strays.list_unrouted(db, _MOST_COUNTED))):
        more = " or more" * (count == _MOST_COUNTED)
        yield Problem("warning", f"Events that reached no tenant: {count:,}{more}.", "unrouted")


def _recovery(db: Database, state: Completeness) -> Iterator[Problem]:
    if webhook := read_watched(db):
        if not webhook.enabled:
            yield Problem("page", "Our webhook is disabled at Resend. Run `sendtrail doctor`.")
        if webhook.unsubscribed:
            yield Problem("page", f"Our webhook lacks {', '.join(webhook.unsubscribed)}.")
        if not webhook.secret_held:
            yield Problem("page", "The webhook's secret was rotated. Run `sendtrail doctor`.")
    if state.detail:
        yield Problem(
            "warning" if state.obstacle in ("no_api_key", "stopped") else "page", state.detail
        )
    if missing := state.retrying + state.to_fetch:
        yield Problem("warning", f"Events that Resend lists and we do not have yet: {missing:,}.")
    if not state.keeping_up:
        yield Problem("warning", "Events come faster than the reconciler checks them.")


def _gaps(db: Database, tenant: str | None) -> Iterator[Problem]:
    counts = gap_store.count_gaps(db, gap_store.Filter(tenant))
    for kind, what in [
        ("no_outcome", "Sends with no outcome"),
        ("no_sent", "Outcomes with no send"),
        ("delayed", "Delayed deliveries"),
    ]:
        if counts[kind]:
            yield Problem("warning", f"{what}: {counts[kind]:,}.", "gaps")


def _sending(db: Database) -> Iterator[Problem]:
    backlog = read_backlog(db)
    if backlog.stoppage:
        yield Problem("page", f"Mail is held. {backlog.stoppage['detail']}", "messages")
    if backlog.unknown:
        yield Problem("page", f"Messages that may not have left: {backlog.unknown:,}.", "messages")
    if count := backlog.domain_not_verified:
        yield Problem("page", f"Messages held for an unverified domain: {count:,}.", "messages")
    if backlog.pauses:
        yield Problem("warning", f"Dispatch is paused, and holds {backlog.paused:,}.", "messages")
