"""Filling the database by SQL with what the pipeline would have stored in 30 days."""

from hashlib import md5
from uuid import UUID

from sendtrail.domain.archive.counts import fold
from sendtrail.domain.health.services import SERVICES
from sendtrail.infra.consuming.positions import await_watermark
from sendtrail.infra.database import database_time

EMAILS_TO_AN_ADDRESS = 10

# Emails spread over 30 days and 100 tenants, each with a send and an outcome.
EMAILS = f"""
    (SELECT n, md5('email' || n)::uuid::text AS email_id, 'shop-' || n %% 100 AS tenant,
            'person' || person || CASE person %% 2 WHEN 0 THEN '@mail.example'
                ELSE '@firm' || person / 20 || '.example' END AS recipient,
            now() - interval '30 days' * (n::bigint * 2654435761 %% 1000003) / 1000003 AS at
     FROM generate_series(%(first)s::integer, %(last)s) AS n,
          LATERAL (SELECT n / {EMAILS_TO_AN_ADDRESS} AS person) AS people) AS emails
"""
FILL = [
    f"""
    INSERT INTO sendtrail.archive
        (received_at, created_at, event_id, type, source, tenant, email_id, recipients, tags, body)
    SELECT at, at, 'msg_' || md5(step || '.' || n), type, 'webhook', tenant, email_id,
           ARRAY[recipient], jsonb_build_object('tenant_id', tenant, 'category', 'receipt'),
           convert_to(format(
               '{{"type":"%%s","created_at":"%%s","data":{{"created_at":"%%2$s","email_id":"%%3$s",'
               '"from":"Example Shop <orders@example.com>","to":["%%s"],'
               '"subject":"Your receipt for order %%s","message_id":"<%%3$s@mail.example.com>",'
               '"tags":{{"tenant_id":"%%6$s","category":"receipt"}}}}}}',
               type, at, email_id, recipient, n, tenant), 'UTF8')
    FROM {EMAILS}, LATERAL (VALUES
        (0, 'email.sent'), (1, CASE n %% 53 WHEN 0 THEN 'email.bounced' ELSE 'email.delivered' END)
    ) AS steps (step, type)
    """,
    f"""
    INSERT INTO sendtrail.claims (received_at, record_offset, position_id, event_id)
    SELECT at, n, 0, 'msg_' || md5(step || '.' || n) FROM {EMAILS}, generate_series(0, 1) AS step
    """,
    f"""
    INSERT INTO sendtrail.deliveries
        (email_id, recipient, tenant, email_created_at, sent_at, ended_at, answered_at)
    SELECT email_id, recipient, tenant, at, at, at, at FROM {EMAILS}
    """,
    f"""
    INSERT INTO sendtrail.new_counts (minute, seconds, events, tenant, type)
    SELECT date_trunc(CASE WHEN at > now() - interval '2 hours' THEN 'minute' ELSE 'hour' END, at),
           seconds, count(*), tenant, type
    FROM {EMAILS}, LATERAL (VALUES
        (0, 'email.sent'), ((ARRAY[1, 2, 3, 5, 10, 30, 60])[n %% 7 + 1], 'email.delivered')
    ) AS steps (seconds, type) GROUP BY 1, seconds, tenant, type
    """,
]


def email_id_of(number):
    return str(UUID(md5(f"email{number}".encode()).hexdigest()))


def event_id_of(number):
    """The id of the email's outcome."""
    return f"msg_{md5(f'1.{number}'.encode()).hexdigest()}"


def address_of(number):
    person = number // EMAILS_TO_AN_ADDRESS
    return f"person{person}@{f'firm{person // 20}' if person % 2 else 'mail'}.example"


def fill(rig, first, end):
    """The secondary indexes are made afresh, which takes minutes in place of an hour."""
    db = rig.db
    rig.stop(*SERVICES)  # Locked out for so long, they would take themselves for stuck.
    with db.transaction():
        db.execute("SET LOCAL maintenance_work_mem = '1GB'")
        indexes = db.execute("""
            SELECT indexname, indexdef FROM pg_indexes
            WHERE tablename IN ('archive', 'claims', 'deliveries') AND indexname NOT LIKE '%_pkey'
        """).fetchall()
        for name, _ in indexes:
            db.execute(f"DROP INDEX sendtrail.{name}")
        for statement in FILL:
            db.execute(statement, {"first": first, "last": end - 1})
        for _, definition in indexes:
            db.execute(definition)
    fold(db)
    db.execute("VACUUM ANALYZE")
    db.execute("CHECKPOINT")
    rig.start(*SERVICES)
    if not await_watermark(db, "gap-monitor", database_time(db), 120):
        raise SystemExit("The gap monitor did not resume.")
