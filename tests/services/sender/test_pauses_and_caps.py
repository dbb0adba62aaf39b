"""Holding part of a tenant's mail: by journey, by tag, or above a number an hour."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from sendtrail.domain.routing import merges
from sendtrail.domain.sending import caps, holds
from sendtrail.domain.sending.backlog import read_backlog
from sendtrail.domain.sending.endings import Endings
from sendtrail.domain.tenants.tenancy import Merge
from sendtrail.errors import RefusedError
from sendtrail.operations.dispatch import PauseTarget, pause_dispatch, resume_dispatch
from sendtrail_sender.settling import settle
from sendtrail_sender.transport import Failure
from tests.services.sender.test_emails import Front
from tests.support.api import calling

DIGEST = "category=digest"
PAUSED, CAPPED = ("held", "paused"), ("held", "hourly_cap")


def drain(stores):
    caps.release(stores.db)
    return {message_id for batch in iter(stores.next_ids, []) for message_id in batch}


def an_hour_passes(stores):
    stores.db.execute("UPDATE sendtrail.cap_usage SET used_at = used_at - interval '1 hour'")


def add_journey(stores, journey_id, tenant=None):
    definition = (
        f'{{"id": "{journey_id}", "trigger_key": "{journey_id}", "from": "a@shop.example", '
        f'"steps": [{{"subject": "s", "text": "t"}}]{f', "tenant": "{tenant}"' if tenant else ""}}}'
    )
    query = (
        "INSERT INTO sendtrail.journeys (id, trigger_key, tenant, definition) VALUES (%s,%s,%s,%s)"
    )
    stores.db.execute(query, [journey_id, journey_id, tenant, definition])


@pytest.mark.parametrize(
    ("option", "name", "fields"),
    [("--journey", "digest", {"journey_id": "digest"}), ("--tag", DIGEST, {"tags": [DIGEST]})],
)
def test_one_tenants_digest_stops_and_all_else_goes_on(stores, option, name, fields):
    add_journey(stores, "digest")
    stores.add_tenant("acme", "acme.example")
    merges.save(stores.db, "acm", Merge("acme", datetime.now(UTC)))
    digests = stores.queue(tenant="acme", **fields) + stores.queue(tenant="acm", **fields)
    digests += stores.queue(domain="acme.example", **fields)
    others = stores.queue(tenant="acme", tags=["category=reset"]) + stores.queue(tenant="acme")
    others += stores.queue(tenant="globex", **fields) + stores.queue(**fields)
    [backlog] = stores.deployment.report("dispatch", "pause", "--tenant", "acme", option, name)
    assert [(pause["tenant"], pause["name"]) for pause in backlog["pauses"]] == [("acme", name)]
    assert drain(stores) == set(others)
    assert stores.states(digests) == [PAUSED] * 3
    stores.deployment.report("dispatch", "resume", "--tenant", "acme", option, name)
    assert drain(stores) == set(digests)


def test_a_tag_can_be_paused_for_all_tenants(stores):
    ids = stores.queue(tenant="acme", tags=[DIGEST]) + stores.queue(tags=[DIGEST])
    holds.pause(stores.db, "tag", DIGEST)
    assert (drain(stores), stores.states(ids)) == (set(), [PAUSED] * 2)


def test_a_tags_pause_holds_mail_that_the_first_release_queued(stores):
    def queue(value, html=""):
        email = {"html": html, "tags": [{"name": "category", "value": value}]}
        return stores.queue(email=msgspec.json.encode(email).decode(), tags=None)

    digest = queue("digest")
    others = queue("digests") + queue("reset", '{"name":"category","value":"digest"}')
    assert holds.any_tagged(stores.db, digest, DIGEST)
    assert not holds.any_tagged(stores.db, others, DIGEST)
    holds.pause(stores.db, "tag", DIGEST)
    assert (drain(stores), stores.states(digest)) == (set(others), [PAUSED])


def test_a_mistaken_pause_is_refused_or_warned_of(stores):
    stores.queue(tenant="acme", tags=[DIGEST])
    add_journey(stores, "theirs", "globex")
    with calling(stores.deployment) as context:

        def ask(operation, **fields):
            return operation(context, PauseTarget.parse({"tenant": "acme"} | fields))

        for fields, cause in [
            ({"tag": "digest"}, "name=value"),
            ({"tag": "category=a b"}, "its value"),
            ({"tag": DIGEST, "journey": "theirs"}, "not both"),
            ({"journey": "theirs"}, "no journey"),
            ({"tag": DIGEST, "tenant": "acne"}, "No mail is known"),
        ]:
            with pytest.raises(RefusedError, match=cause):
                ask(pause_dispatch, **fields)
        assert "spelling" in ask(pause_dispatch, tag="category=digets").summary()
        assert ask(pause_dispatch, tag=DIGEST).warning is None
        with pytest.raises(RefusedError, match=f"acme's mail with the tag {DIGEST}"):
            ask(resume_dispatch)


def test_mail_above_the_cap_waits_until_the_hour_has_room(stores):
    stores.add_tenant("acme", "acme.example")
    stores.deployment.report("dispatch", "cap", "acme", "3")
    its = stores.queue(4, tenant="acme") + stores.queue(4, domain="acme.example")
    others = stores.queue(5, tenant="globex")
    first = drain(stores)
    assert (len(first & set(its)), first > set(others), drain(stores)) == (3, True, set())
    assert read_backlog(stores.db).hourly_cap == 5
    assert stores.deployment.report("dispatch", "caps") == [
        {"tenant": "acme", "emails_per_hour": 3, "used": 3}
    ]

    [reset] = stores.queue(tenant="acme", expires_at=datetime.now(UTC) + timedelta(minutes=9))
    assert (drain(stores), stores.states([reset])) == (set(), [CAPPED])
    an_hour_passes(stores)
    second = drain(stores)
    assert (len(second), reset in second) == (3, True)
    stores.deployment.report("dispatch", "uncap", "acme")
    assert drain(stores) == set(its) - first - second


def test_each_recipient_counts_and_a_refused_batch_does_not(stores):
    stores.add_tenant("acme")
    merges.save(stores.db, "acm", Merge("acme", datetime.now(UTC)))
    caps.set_cap(stores.db, "acme", 3)
    copies = ["bo@mail.example", "cy@mail.example", "di@mail.example"]
    three = stores.queue(tenant="acm", other_recipients=copies, left_out=copies[:1])
    settle(stores.db, stores.freeze(), Failure("rate_limited", "Slow down.", True))
    assert caps.list_caps(stores.db, "acme")[0].used == 0
    assert drain(stores) == set(three)
    four = stores.queue(tenant="acme", other_recipients=copies)
    assert (drain(stores), stores.states(four)) == (set(), [CAPPED])
    an_hour_passes(stores)
    assert drain(stores) == set(four)


def test_steps_keep_their_order_under_a_cap(stores):
    stores.add_tenant("acme")
    caps.set_cap(stores.db, "acme", 1)
    for step in stores.queue(steps=3, tenant="acme"):
        assert drain(stores) == {step}
        an_hour_passes(stores)


def test_pauses_caps_and_endings_hold_for_resends_own_api(stores):
    front, copies = Front(stores), {"cc": ["bo@mail.example"], "bcc": ["cy@mail.example"]}
    stores.add_tenant("acme", "acme.example")
    key = front.new_key(tenant="acme")
    holds.pause(stores.db, "tag", DIGEST, "acme")
    caps.set_cap(stores.db, "acme", 4)
    pdf = {"attachments": [{"filename": "receipt.pdf", "content": "JVBERg=="}]}
    digest = front.send(key, tags=[{"name": "category", "value": "digest"}], **copies, **pdf)
    first = front.send(key, **copies, **pdf)
    assert drain(stores) == {first}
    second = front.send(key, **copies)
    assert (drain(stores), stores.states([digest, second])) == (set(), [PAUSED, CAPPED])

    stores.deployment.report("messages", "cancel", digest)
    [event] = Endings().oldest(stores.db, 10)
    assert (event.tenant, event.data["journey_id"]) == ("acme", None)
    assert event.data["to"][1:] == ["bo@mail.example", "cy@mail.example"]
    assert event.data["tags"]["category"] == "digest"
