from collections import Counter
from datetime import UTC, datetime, timedelta

from sendtrail.domain.archive import counts, store
from sendtrail.domain.events.model import read_event
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.infra.database import connect
from tests.support.webhooks import email_body, raw_event


def test_scheduled_mail_is_not_timed_in_any_order_and_days_are_told_as_days(deployment):
    now = datetime.now(UTC)

    def event(kind, email_id, **age):
        body = email_body(kind, email_id=email_id, created_at=(now - timedelta(**age)).isoformat())
        return read_event(raw_event(body | {"created_at": now.isoformat()}), Tenancy("tenant_id"))

    batches = [
        [event("scheduled", "before"), event("delivered", "after", days=2)],
        [event("delivered", "together", hours=1), event("scheduled", "together")],
        [event("delivered", "before", days=5), event("scheduled", "after")],
        [event("scheduled", "after")],  # It was moved to another time.
        [event("delivered", "late", days=3), event("delivered", "slow", hours=5)],
        [event("delivered", "prompt", seconds=2), event("delivered", "misdated", days=40_000)],
    ]
    with connect(deployment.settings) as db:
        for batch in batches:
            tally = counts.Tally()
            store.add(db, map(tally.note, batch))
            tally.store(db)
            tally.correct_earlier(db, [new.raw.event_id for new in batch])
        rows = counts.read_counts(db, "day", ALL_TENANTS, now - timedelta(days=1), now)
    classes = Counter({seconds: n for _, kind, seconds, n in rows if kind == "email.delivered"})
    assert classes == Counter({0: 4, 2: 1, 86_400: 1, 3 * 86_400: 1})
