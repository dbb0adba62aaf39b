"""What reading behind a topic's end needs of Postgres."""

from datetime import datetime

from sendtrail.domain.erasure.redaction import leave_erased_out
from sendtrail.domain.events.model import Event, read_if_readable
from sendtrail.domain.push import archived, attempts
from sendtrail.domain.push.model import Delivery, Endpoint, Span
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.infra.consuming.positions import read_watermark
from sendtrail.infra.database import Database
from sendtrail.infra.kafka.raw import RawEvent
from sendtrail_pusher.reader import OVERHEAD_BYTES, Chunk, Record


def from_archive(
    endpoint: Endpoint, span: Span, room: int, erased_at: datetime | None, db: Database
) -> tuple[list[Delivery], Span | None] | None:
    """Return the next events and the rest of the span, or None until the archive has it all."""
    if (read_watermark(db, "archiver") or span.after[0]) < span.until:
        return None
    found, rest = archived.next_page(db, endpoint, span, max(100, room // (2 * OVERHEAD_BYTES)))
    ids = [delivery.event_id for delivery in found]
    delivered, sizes = attempts.delivered_among(db, endpoint.id, ids), archived.sizes_of(db, ids)
    page: list[Delivery] = []
    for delivery in found:
        if room <= 0 and page:
            rest = Span((page[-1].received_at, page[-1].event_id), span.until)
            break
        if delivery.event_id not in delivered:
            page.append(delivery)
            room -= sizes.get(delivery.event_id, 0) + OVERHEAD_BYTES
    return _without_erased(db, archived.with_bodies(db, page), erased_at), rest


def needs_mending(chunk: Chunk, erased_at: datetime | None) -> bool:
    return any(not r.is_exact or (erased_at and r.received_at <= erased_at) for r in chunk.records)


def mend(chunks: list[Chunk], erased_at: datetime | None, db: Database) -> None:
    """Give each record its exact body, and take out whoever was erased since it was routed."""
    archived_until = read_watermark(db, "archiver")
    inexact = [record for chunk in chunks for record in chunk.records if not record.is_exact]
    bodies = archived.bodies_of(db, [record.event_id for record in inexact])
    for record in inexact:
        record.body = bodies.get(record.event_id, record.body)
        # One that the archiver has yet to store stays as it is, and so is read again.
        record.is_exact = record.event_id in bodies or bool(
            archived_until and archived_until > record.received_at + archived.LATE_ARRIVAL
        )
    for chunk in chunks:
        chunk.records = _without_erased(db, chunk.records, erased_at)


def _without_erased[Item: (Record, Delivery)](
    db: Database, items: list[Item], erased_at: datetime | None
) -> list[Item]:
    if not erased_at or not any(item.received_at <= erased_at for item in items):
        return items
    raws = (RawEvent(item.event_id, item.body, item.received_at) for item in items)
    left = leave_erased_out(db, [read_if_readable(raw, Tenancy("")) for raw in raws], erased_at)
    for item, event in zip(items, left, strict=True):
        if isinstance(event, Event):
            item.body = event.raw.body
    return [item for item, event in zip(items, left, strict=True) if event]
