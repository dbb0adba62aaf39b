"""Which news the sender believes, and the keys that it gets back."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from sendtrail.domain.archive import store as archive
from sendtrail.domain.events.model import read_event
from sendtrail.domain.events.tags import KEY_TAG, check_tag_text
from sendtrail.domain.sending import messages
from sendtrail.domain.sending.domains import DomainBook
from sendtrail.domain.sending.sends import Send, find_sends, pseudonymize_keys
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.errors import RefusedError
from tests.services.sender.stores import FINGERPRINT
from tests.services.sender.test_holding_back import upgrade
from tests.support.webhooks import email_body, raw_event

IDA, FAR_AHEAD = "ida@example.com", "2099-01-01T00:00:00Z"


def event(kind, at=None, **data):
    return {"type": kind, "created_at": at or datetime.now(UTC).isoformat(), "data": data}


def domain(status, at=None, kind="domain.updated"):
    return event(kind, at, name="shop.example", status=status)


def bounce(kind="Permanent"):
    return email_body("bounced", bounce={"type": kind})


def is_suppressed(stores):
    return bool(suppressions.reasons_for(stores.db, [IDA]))


def is_accepted(stores):
    try:
        DomainBook(stores.db, lambda: None).require_verified("shop.example")
    except RefusedError:
        return False
    return True


def put_in_archive(stores, *raws):
    archive.add(stores.db, [read_event(raw, Tenancy("")) for raw in raws])


@pytest.mark.parametrize("kind", ["hard", "HARD", "Hard", "PERMANENT", "soft", "Transient"])
def test_a_bounce_in_any_spelling(stores, kind):
    stores.hear(bounce(kind))
    assert is_suppressed(stores) == (kind not in ("soft", "Transient"))


def test_news_dated_ahead_does_not_override_what_comes_later(stores):
    lifted = raw_event(event("suppression.removed", FAR_AHEAD, email=IDA))
    stores.hear(lifted, domain("verified", FAR_AHEAD))
    stores.hear(bounce(), domain("failed"))
    assert (is_suppressed(stores), is_accepted(stores)) == (True, False)

    put_in_archive(stores, lifted)
    stores.db.execute("DELETE FROM sendtrail.sender_seen")
    stores.hear(replace(lifted, received_at=datetime.now(UTC)))
    assert is_suppressed(stores)


def test_the_upgrade_takes_back_what_was_stored_with_a_future_time(stores):
    lifted = raw_event(event("suppression.removed", FAR_AHEAD, email=IDA))
    put_in_archive(stores, lifted, raw_event(bounce()))
    query = "INSERT INTO sendtrail.suppressions VALUES (%s, %s, %s, '')"
    stores.db.execute(query, [IDA, FAR_AHEAD, ""])
    stores.db.execute(query, ["bo@example.com", FAR_AHEAD, "manual"])
    query = "INSERT INTO sendtrail.sending_domains VALUES ('shop.example', %s, true, 'verified')"
    stores.db.execute(query, [FAR_AHEAD])
    upgrade(stores.db)
    both = [IDA, "bo@example.com"]
    assert suppressions.reasons_for(stores.db, both) == {IDA: "bounce", both[1]: "manual"}
    stores.hear(domain("failed"), *(event("suppression.removed", email=to) for to in both))
    assert (suppressions.reasons_for(stores.db, both), is_accepted(stores)) == ({}, False)


def test_a_future_time_that_an_old_service_stored_after_the_upgrade_yields_too(stores):
    bo, earlier = "bo@example.com", (datetime.now(UTC) - timedelta(minutes=1)).isoformat()
    for address in (IDA, bo):
        query = "INSERT INTO sendtrail.suppressions VALUES (%s, %s, '', '')"
        stores.db.execute(query, [address, FAR_AHEAD])
    query = "INSERT INTO sendtrail.sending_domains VALUES ('shop.example', %s, true, 'verified')"
    stores.db.execute(query, [FAR_AHEAD])
    suppressions.set_by_hand(stores.db, [bo], "manual")
    stores.hear(bounce(), domain("failed"), event("suppression.removed", earlier, email=bo))
    assert suppressions.reasons_for(stores.db, [IDA, bo]) == {IDA: "bounce", bo: "manual"}
    assert not is_accepted(stores)


@pytest.mark.parametrize("first_is", ["in the batch", "heard", "archived"])
def test_a_second_body_under_an_event_id_changes_nothing(stores, first_is):
    [message_id] = stores.queue()
    bodies = [bounce(), domain("verified"), email_body(tags={"sendtrail_message_id": message_id})]
    firsts = [raw_event(email_body("delivered")) for _ in bodies]
    seconds = [
        replace(raw_event(body), event_id=first.event_id)
        for first, body in zip(firsts, bodies, strict=True)
    ]
    if first_is == "heard":
        stores.hear(*firsts)
    elif first_is == "archived":
        put_in_archive(stores, *firsts)
    stores.hear(*(firsts if first_is == "in the batch" else []), *seconds)
    assert (is_suppressed(stores), is_accepted(stores)) == (False, False)
    assert stores.states([message_id]) == [("queued", None)]


def test_a_first_body_counts_though_the_archiver_was_quicker_and_its_id_is_not_kept(stores):
    put_in_archive(stores, raw := raw_event(bounce(), datetime.now(UTC) - timedelta(days=50)))
    stores.hear(raw)
    stores.listener.upkeep(stores.db, datetime.now(UTC))
    assert is_suppressed(stores)
    assert not stores.db.execute("SELECT FROM sendtrail.sender_seen").rowcount


def test_mail_is_accepted_and_held_while_its_domain_is_verified_again(stores):
    stores.hear(domain("pending"))
    assert not is_accepted(stores)
    stores.hear(domain("verified"), domain("pending"))
    ids = stores.queue()
    assert (is_accepted(stores), stores.freeze()) == (True, None)
    assert stores.states(ids) == [("held", "domain_not_verified")]
    stores.hear(domain("verified"))
    assert stores.next_ids() == ids
    for kind in ("domain.updated", "domain.deleted"):
        stores.hear(domain("failed", kind=kind))
        assert not is_accepted(stores)
    stores.hear(domain("pending", kind="domain.created"))
    assert not is_accepted(stores)


def leave_and_lose(stores, **fields):
    """Send a first step, forget it as a restore would, and return its ids and its tags."""
    ids = stores.queue(**fields)
    [email] = json.loads(stores.freeze().body)
    stores.db.execute("DELETE FROM sendtrail.outgoing; DELETE FROM sendtrail.sends")
    return ids, {tag["name"]: tag["value"] for tag in email["tags"]}


@pytest.mark.parametrize("tenant", [None, "acme"])
def test_a_webhook_brings_a_key_back_and_its_tag_gives_nothing_away(stores, tenant):
    key = f"{IDA} ✉ ".ljust(256, "é")
    ids, tags = leave_and_lose(stores, key=key, tenant=tenant, steps=2)
    check_tag_text(tags[KEY_TAG], "the tag")
    assert "ida" not in tags[KEY_TAG]
    assert FINGERPRINT.hex()[:16] not in tags[KEY_TAG]
    stores.hear(email_body(tags=tags), email_body("delivered", tags=tags))
    identity = key, "live", tenant or ""
    asked = [identity, (key, "test", tenant or ""), (key, "live", "globex")]
    assert find_sends(stores.db, asked) == {identity: Send(FINGERPRINT, "queued", ids)}


def test_a_tag_that_is_not_ours_brings_nothing_back(stores):
    _, tags = leave_and_lose(stores)
    stores.db.execute("UPDATE sendtrail.erasure_key SET key = DEFAULT")
    stores.hear(email_body(tags=tags), email_body(tags=tags | {KEY_TAG: "junk"}))
    assert not stores.db.execute("SELECT FROM sendtrail.sends").rowcount


def test_a_retry_that_came_before_a_late_webhook_does_not_leave(stores):
    _, tags = leave_and_lose(stores, key="order-1", steps=2)
    retry = stores.queue(key="order-1", steps=2)
    stores.hear(email_body(tags=tags))
    assert stores.next_ids() + stores.next_ids() == retry[1:]
    assert stores.states(retry[:1]) == [("canceled", "duplicate")]


def test_a_disguised_key_is_still_found_and_its_mail_still_tagged(stores):
    ids, identity = stores.queue(key=IDA), (IDA, "live", "")
    for _ in range(2):
        with messages.changing(stores.db):
            pseudonymize_keys(stores.db, [IDA])
    assert find_sends(stores.db, [identity]) == {identity: Send(FINGERPRINT, "queued", ids)}
    [listed] = stores.listed(idempotency_key=IDA)
    [[stored]] = stores.db.execute("SELECT idempotency_key FROM sendtrail.sends")
    assert (listed.idempotency_key, IDA in stored, stored.isprintable()) == (
        stored,
        False,
        False,
    )
    assert KEY_TAG.encode() in stores.freeze().body
