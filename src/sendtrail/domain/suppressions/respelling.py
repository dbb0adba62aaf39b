"""Giving the addresses and domains that an earlier version stored their one spelling.

Tenants' domains need none, as they were always in ASCII.
"""

import json
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from sendtrail.domain.addresses.mailboxes import sendable
from sendtrail.domain.addresses.normalizing import normal_address, normal_domain, renormalised
from sendtrail.domain.sending import messages
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.infra.database import Database, database_time, transaction

_AT_ONCE = 2000
_OVERLAP = timedelta(minutes=10)
_IN_DOUBT = "~ '[^ -~]|(^| )mailto:|[.]( |$)'"
_TIMES = ("accepted_at", "sent_at", "delayed_at", "ended_at", "answered_at", "dismissed_at")


def respell_all(db: Database) -> None:
    _respell_sending_domains(db)
    _respell_since(db, datetime.min.replace(tzinfo=UTC))


def catch_up(db: Database) -> None:
    """The earlier version's services write on until they are restarted. Allow a day for that."""
    query = (
        "SELECT checked_until FROM sendtrail.respelling WHERE checked_until < began_at + '1 day'"
    )
    for (checked_until,) in db.execute(query).fetchall():
        now = database_time(db)
        _respell_since(db, checked_until - _OVERLAP)
        db.execute("UPDATE sendtrail.respelling SET checked_until = %s", [now])


def _respell_since(db: Database, since: datetime) -> None:
    more = True
    while more:  # These come first, so that no message is respelled past its suppression.
        with messages.changing(db):
            more = suppressions.respell_some(db)
    first_id = f"stm_{max(0, int(since.timestamp() * 1000)):012x}"  # Ids begin with the time.
    _scan(db, "outgoing", "id", first_id, "id", "recipient || ' ' || domain", _respell_message)
    recipients = "array_to_string(recipients, ' ')"
    _scan(db, "archive", "received_at", since, "event_id, recipients", recipients, _respell_event)
    columns = "email_id, recipient"
    _scan(db, "deliveries", "email_created_at", since, columns, "recipient", _respell_delivery)


def _scan(
    db: Database,
    table: str,
    index: str,
    after: Any,
    columns: str,
    addresses: str,
    respell: Callable[..., None],
) -> None:
    """Go along an indexed column in steps, and hand over the rows whose spelling is in doubt."""
    rest = f"FROM sendtrail.{table} WHERE {index} > %s"
    step = f"SELECT max({index}) FROM (SELECT {index} {rest} ORDER BY 1 LIMIT {_AT_ONCE}) AS step"
    in_doubt = f"SELECT {columns} {rest} AND {index} <= %s AND ({addresses}) {_IN_DOUBT}"
    while after is not None:
        with transaction(db):
            db.execute("SET LOCAL TimeZone = 'UTC'")
            [[last]] = db.execute(step, [after])
            rows = db.execute(in_doubt, [after, last]).fetchall()
        for row in rows:
            respell(db, *row)
        after = last


def _respell_message(db: Database, message_id: str) -> None:
    query = """
        SELECT recipient, domain, CASE WHEN state IN ('queued', 'held') THEN email END
        FROM sendtrail.outgoing WHERE id = %s
    """
    with messages.changing(db):
        for recipient, domain, email in db.execute(query, [message_id]).fetchall():
            normal = normal_address(recipient), normal_domain(domain)
            if normal != (recipient, domain):
                db.execute(
                    """
                    UPDATE sendtrail.outgoing
                    SET recipient = %s, domain = %s, email = coalesce(%s, email) WHERE id = %s
                    """,
                    [*normal, email and _as_it_leaves(email), message_id],
                )


def _as_it_leaves(email: str) -> str:
    fields = json.loads(email)
    try:
        fields |= {name: sendable(fields[name]) for name in ("from", "reply_to") if name in fields}
        fields["to"] = [sendable(mailbox) for mailbox in fields["to"]]
    except ValueError:
        return email  # Resend will refuse it, and the message will say why.
    return json.dumps(fields, ensure_ascii=False)


def _respell_event(db: Database, event_id: str, recipients: list[str]) -> None:
    if (normal := list(filter(None, map(renormalised, recipients)))) != recipients:
        db.execute(
            "UPDATE sendtrail.archive SET recipients = %s WHERE event_id = %s AND recipients = %s",
            [normal, event_id, recipients],
        )


def _respell_delivery(db: Database, email_id: str, recipient: str) -> None:
    if (normal := renormalised(recipient)) == recipient:
        return
    earliest = ", ".join(f"{time} = least(known.{time}, excluded.{time})" for time in _TIMES)
    query = f"""
        WITH old AS (
            DELETE FROM sendtrail.deliveries WHERE email_id = %s AND recipient = %s RETURNING *)
        INSERT INTO sendtrail.deliveries AS known
        SELECT respelled.* FROM old, jsonb_populate_record(
            NULL::sendtrail.deliveries, to_jsonb(old) || jsonb_build_object('recipient', %s::text)
        ) AS respelled
        ON CONFLICT (email_id, recipient)
        DO UPDATE SET {earliest}, tenant = coalesce(known.tenant, excluded.tenant)
    """
    db.execute(query, [email_id, recipient, normal])


def _respell_sending_domains(db: Database) -> None:
    with messages.changing(db):
        query = "SELECT name FROM sendtrail.sending_domains ORDER BY changed_at, can_send"
        names = [name for (name,) in db.execute(query)]
        latest = {normal_domain(name): name for name in names}
        outdated = list(set(names) - set(latest.values()))
        db.execute("DELETE FROM sendtrail.sending_domains WHERE name = ANY(%s)", [outdated])
        db.cursor().executemany(
            "UPDATE sendtrail.sending_domains SET name = %s WHERE name = %s",
            [(normal, name) for normal, name in latest.items() if normal != name],
        )
