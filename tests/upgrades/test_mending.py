"""Migrations that mend what the released version stored wrongly."""

from datetime import timedelta

from sendtrail.domain.access import sign_ins
from sendtrail.domain.archive import store
from sendtrail.domain.recovery import unprovable
from sendtrail.infra.database import connect, database_time
from sendtrail.infra.kafka.raw import RawEvent
from sendtrail.infra.migrations import MIGRATIONS


def apply(db, name):
    [script] = MIGRATIONS.glob(f"*_{name}.sql")
    db.execute(script.read_bytes())


def test_a_viewers_link_or_session_is_no_admins_after_an_earlier_promotion(deployment):
    def link(name, role):
        return sign_ins.issue_link(db, deployment.settings, name, role).rpartition("=")[2]

    with connect(deployment.settings) as db:
        as_viewer, others = link("ida", "viewer"), [link("bo", "viewer") for _ in range(2)]
        db.execute("UPDATE sendtrail.sign_ins SET role = 'admin' WHERE name = 'ida'")
        as_admin = link("ida", "admin")
        leaked, kept = (sign_ins.open_session(db, token) for token in (as_viewer, others[0]))
        assert sign_ins.signed_in(db, leaked).is_admin
        apply(db, "admins_sign_in_again")
        assert not sign_ins.signed_in(db, leaked)
        assert not sign_ins.open_session(db, as_viewer)
        assert sign_ins.signed_in(db, sign_ins.open_session(db, as_admin)).is_admin
        assert sign_ins.signed_in(db, kept)
        assert all(sign_ins.open_session(db, token) for token in others)


def test_an_expired_payload_that_was_archived_counts_as_a_loss(deployment):
    with connect(deployment.settings) as db:
        now = database_time(db)
        db.execute("UPDATE sendtrail.installation SET installed_at = now() - interval '1 year'")
        for source, spans in [("webhook", []), ("fetched", [("expired", now)])]:
            store.add(db, [RawEvent(source, b'{"expired": true}', now, source=source)])
            db.execute("INSERT INTO sendtrail.strays VALUES (%s, true, 'no_type', 1, 1)", [source])
            apply(db, "expired_payloads")
            assert [(span.cause, span.until) for span in unprovable.spans(db)] == spans
        assert unprovable.spans(db)[0].since < now - timedelta(days=30)
        assert unprovable.expired_events(db) == 1
