"""Acting on the findings, while the routers wait."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from sendtrail.domain.routing import claims, tenant_assignments, unrouted_events
from sendtrail.domain.routing.replay import ReplayTopic, send_all
from sendtrail.domain.routing.replay_store import Replay, Selection
from sendtrail.domain.routing.rules import changing_rules
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.store import Tenant
from sendtrail.errors import SendtrailError
from sendtrail.infra.consuming import positions
from sendtrail.infra.database import Database, advisory_lock, database_time
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.settings import Format, Settings
from sendtrail.operations.repair.examining import Findings, lift_timeouts
from sendtrail.operations.repair.reach import read_reaches

_PAGE_EVENTS = 10_000
_ROUTED = """
    SELECT claimed, to_timestamp(milliseconds / 1000.0)
    FROM written, LATERAL (VALUES (event_id), (dedupe_key)) AS ids (claimed)
    WHERE claimed IS NOT NULL
"""
_FILLED = """
    SELECT event_id, filled_tenant FROM written JOIN sendtrail.events USING (event_id)
    WHERE filled_tenant IS NOT NULL AND tenant IS NULL
"""


def mend(
    db: Database, settings: Settings, findings: Findings, on_sent: Callable[[int], None]
) -> None:
    """Call it in the transaction that made the findings."""
    advisory_lock(db, claims.LOCK)
    reaches = read_reaches(db, Cluster(settings, timeout=30), Topics(settings))
    if [reach.unclaimed for reach in reaches] != [reach.unclaimed for reach in findings.reaches]:
        raise SendtrailError(
            "The router's offsets moved while the topics were being read, so routing was left "
            "as it is. Run `repair` again."
        )
    _send_lacking(db, settings, on_sent)
    lift_timeouts(db)
    for reach in reaches:
        stored = positions.open_positions(db, reach.consumer, reach.topic.id, reach.topic.ends)
        settled = {p: at for p, at in reach.topic.ends.items() if p not in reach.unclaimed}
        positions.advance(db, {stored[partition].id: at for partition, at in settled.items()})
        claims.drop_unsettled(db, reach.consumer)
        positions.advance(db, {stored[p].id: reach.topic.ends[p] for p in reach.unclaimed})
    claims.add_routed(db, _ROUTED)
    unrouted_events.restore(db, "SELECT event_id, dead, reason FROM written")
    tenant_assignments.offer(db, dict(db.execute(_FILLED).fetchall()))
    positions.mark_repaired(db)
    _restore_tenants(db, findings.formats)


def _send_lacking(db: Database, settings: Settings, on_sent: Callable[[int], None]) -> None:
    now, topic = database_time(db), ReplayTopic(settings)
    with db.cursor("lacking") as cursor:
        cursor.execute("SELECT event_id FROM lacking ORDER BY received_at")
        while page := cursor.fetchmany(_PAGE_EVENTS):
            replay = Replay(claims.REPAIR, Selection(event_ids=[id_ for (id_,) in page]), now)
            send_all(db, topic, replay, on_sent)


def _restore_tenants(db: Database, formats: Mapping[str, Format]) -> None:
    """One that was added after the backup would come back in the default format."""
    known = tenants.find(db)
    wanted = [replace(known.get(name, Tenant(name, f)), format=f) for name, f in formats.items()]
    if changed := [tenant for tenant in wanted if tenant != known.get(tenant.name)]:
        with changing_rules(db):
            for tenant in changed:
                tenants.save(db, tenant)
