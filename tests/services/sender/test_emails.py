"""Emails in Resend's own shapes, from the request to the batch, with no service running."""

import base64
import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from sendtrail.domain.access.keys import create_key, digest_of
from sendtrail.domain.sending import attachments, erasure, messages, restoring, retention
from sendtrail.domain.sending.domains import DomainUpdate, record_domains
from sendtrail.domain.sending.scheduling import due_time
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.errors import RefusedError
from sendtrail.operations import emails as operations
from sendtrail_sender.deciding import Submission
from sendtrail_sender.email_intake import EmailIntake
from tests.support.sender import an_email

IDA, JON, KIM = "ida@mail.example", "jon@mail.example", "kim@mail.example"
DOMAINS = ("acme.example", "eu.acme.example", "globex.example", "both.example", "free.example")
PDF = {"filename": "receipt.pdf", "content": "JVBERg=="}


class Front:
    def __init__(self, stores):
        self.stores, self.db = stores, stores.db
        self.key = self.new_key()
        record_domains(self.db, [DomainUpdate(d, datetime.now(UTC), True, "") for d in DOMAINS])
        record_domains(self.db, [DomainUpdate("new.example", datetime.now(UTC), False, "pending")])

    def new_key(self, mode="live", **options):
        return digest_of(create_key(self.db, mode, **options)[1])

    def post(self, body, idempotency_key=None, *, key=None, validation="strict"):
        is_batch = isinstance(body, list)
        text = body if isinstance(body, bytes) else json.dumps(body).encode()
        given = Submission(key or self.key, text, idempotency_key, None, validation * is_batch)
        return EmailIntake(self.stores.deployment.settings, lambda: None).decide(self.db, [given])[
            0
        ]

    def send(self, key=None, **fields):
        return self.post(an_email(**fields), key=key)["message_ids"][0]

    def get(self, message_id, key=None):
        return operations.get_email(self.db, key or self.key, message_id)

    def leave(self):
        """Return what Resend gets next."""
        if not (batch := self.stores.freeze()):
            return None
        self.stores.accept(batch)
        return json.loads(batch.body)

    def suppress(self, *addresses):
        suppressions.set_by_hand(self.db, addresses, "manual")


@pytest.fixture
def front(stores):
    return Front(stores)


def test_every_field_leaves_as_it_was_given(front):
    fields = {"cc": [JON], "bcc": [KIM], "reply_to": ["Help <help@acme.example>"], "text": ""}
    fields |= {"headers": {"List-Unsubscribe": "<https://acme.example/u>"}, "topic_id": "news"}
    html = an_email(**fields, html="<!--[if mso]>{{ a }} & {% b %}<![endif]-->é")
    template = {"to": [IDA], "template": {"id": "welcome", "variables": {"n": 1}}}
    ids = front.post([html, template])["message_ids"]
    left = front.leave()
    assert [email.pop("tags") for email in left] == [
        [{"name": "sendtrail_message_id", "value": message_id}] for message_id in ids
    ]
    assert left == [html, template]


def test_a_key_sends_once_and_no_key_sends_each_time(front):
    email = an_email(scheduled_at="in 1 hour", attachments=[PDF])
    first = front.post(email, "order-1")["message_ids"]
    respelled = dict(reversed(email.items())) | {"attachments": [PDF | {"content": [*b"%PDF"]}]}
    assert front.post(respelled, "order-1")["message_ids"] == first
    for changed in ({"cc": JON}, {"attachments": [PDF | {"content": "AAAA"}]}):
        assert front.post(email | changed, "order-1").code == "idempotency_conflict"
    assert front.post([an_email()], "order-1").code == "idempotency_conflict"
    assert front.post(email)["message_ids"] != front.post(email)["message_ids"]
    assert len(front.stores.listed()) == 3


def test_a_strict_batch_fails_whole_and_a_permissive_one_repeats_its_answer(front):
    batch = [an_email(), an_email(to="nobody"), an_email(**{"from": "a@new.example"}), an_email()]
    batch.append(an_email(tags=[{"name": "user", "value": IDA}]))
    assert "Email 1 of the batch" in str(front.post(batch, "digest-1"))
    assert front.post([batch[0], batch[2]], "digest-1").code == "domain_not_verified"
    assert not front.stores.listed()
    first = front.post(batch, "digest-1", validation="permissive")
    assert [index for index, _ in first["rejections"]] == [1, 2, 4]
    assert IDA not in str(first)
    again = front.post(batch, "digest-1", validation="permissive")
    assert again["message_ids"] == first["message_ids"] == front.stores.next_ids()
    assert list(map(tuple, again["rejections"])) == first["rejections"]


@pytest.mark.parametrize("tenants", [("acme", "acme", "acme"), ("acme", "acme", "globex")])
def test_a_webhook_brings_the_key_of_a_batch_back_after_a_restore(front, tenants):
    batch = [an_email(tags=[{"name": "tenant_id", "value": tenant}]) for tenant in tenants]
    batch[1]["from"] = "a@new.example"
    ids = front.post(batch, "digest-1", validation="permissive")["message_ids"]
    tags = {tag["name"]: tag["value"] for tag in front.leave()[-1]["tags"]}
    front.db.execute("DELETE FROM sendtrail.outgoing; DELETE FROM sendtrail.sends")
    restoring.restore_keys(front.db, [tags], "tenant_id")
    again = front.post(batch, "digest-1", validation="permissive")
    assert (again["status"], again["message_ids"]) == ("duplicate", ids)
    assert [index for index, _ in again["rejections"]] == [1]


def test_a_bound_key_sends_as_its_tenant_and_only_from_its_domains(front):
    front.stores.add_tenant("acme", "acme.example", "both.example")
    front.stores.add_tenant("globex", "globex.example", "both.example")
    key, tags = front.new_key(tenant="acme"), [{"name": "tenant_id", "value": "globex"}]
    for domain in ("globex.example", "free.example", "resend.dev"):
        refusal = front.post(an_email(**{"from": f"a@{domain}"}, tags=tags), key=key)
        assert refusal.code == "domain_not_allowed"
    assert "`from`" in str(front.post({"to": IDA, "template": {"id": "welcome"}}, key=key))
    assert front.post(an_email(tags=tags)).code == "domain_not_allowed"
    for domain in ("acme.example", "eu.acme.example", "both.example"):
        message_id = front.send(key, **{"from": f"a@{domain}"}, tags=tags)
        assert front.leave()[0]["tags"][0] == {"name": "tenant_id", "value": "acme"}
    for stranger in (front.new_key(tenant="globex"), front.new_key("test", tenant="acme")):
        for operation in (operations.get_email, operations.cancel_email):
            with pytest.raises(RefusedError) as refused:
                operation(front.db, stranger, message_id)
            assert refused.value.code == "not_found"


@pytest.mark.parametrize("is_known_at_first", [True, False])
def test_suppressed_addresses_are_left_out_and_the_rest_get_it(front, is_known_at_first):
    if is_known_at_first:
        front.suppress(IDA)
    cases = [
        ({"to": ["Ida <IDA@mail.example>", JON], "cc": [IDA]}, {"to": [JON]}),
        ({"to": [IDA], "cc": [JON], "bcc": [KIM]}, {"to": [JON], "bcc": [KIM]}),
        ({"to": [IDA], "bcc": [KIM]}, {"to": [KIM]}),
        ({"to": [IDA], "bcc": [JON, KIM]}, {"to": [an_email()["from"]], "bcc": [JON, KIM]}),
    ]
    *ids, alone = front.post([an_email(**c[0]) for c in cases] + [an_email(to=IDA)])["message_ids"]
    front.suppress(IDA)
    left = [{f: email[f] for f in ("to", "cc", "bcc") if f in email} for email in front.leave()]
    assert left == [expected for _, expected in cases]
    assert [front.get(id_)["sendtrail"]["left_out"] for id_ in ids] == [[IDA]] * 4
    assert front.get(alone)["last_event"] == "suppressed"
    awaited = front.db.execute("SELECT recipient FROM sendtrail.accepted_emails ORDER BY 1")
    assert [address for (address,) in awaited] == [JON] * 3 + [KIM] * 3


def test_an_email_whose_recipients_are_all_suppressed_ends(front):
    message_id = front.send(to=IDA, cc=JON)
    front.suppress(IDA, JON)
    assert front.leave() is None
    assert front.stores.states([message_id]) == [("suppressed", "manual")]


def test_scheduled_mail_waits_here_and_meets_the_list_when_it_leaves(front):
    front.suppress(IDA)
    lifted, stopped, canceled = (front.send(to=a, scheduled_at="in 1 day") for a in (IDA, JON, KIM))
    assert (front.leave(), front.get(lifted)["last_event"]) == (None, "scheduled")
    suppressions.set_by_hand(front.db, [IDA], suppressions.LIFTED)
    front.suppress(JON)
    for _ in range(2):
        operations.cancel_email(front.db, front.key, canceled)
    for message_id in (lifted, stopped):
        operations.reschedule_email(front.db, front.key, message_id, "in 0 seconds")
    assert [email["to"] for email in front.leave()] == [[IDA]]
    ends = [front.get(message_id)["last_event"] for message_id in (lifted, stopped, canceled)]
    assert ends == ["sent", "suppressed", "canceled"]
    with pytest.raises(RefusedError, match="is sent"):
        operations.cancel_email(front.db, front.key, lifted)
    with pytest.raises(RefusedError, match="is canceled"):
        operations.reschedule_email(front.db, front.key, canceled, "in 1 hour")


def test_a_test_key_delivers_nothing_and_can_still_cancel(front):
    key = front.new_key("test")
    now, later = front.send(key), front.send(key, scheduled_at="in 1 hour", attachments=[PDF])
    assert [front.get(id_, key)["last_event"] for id_ in (now, later)] == ["sent", "scheduled"]
    operations.cancel_email(front.db, key, later)
    assert (front.get(later, key)["last_event"], front.leave()) == ("canceled", None)


def test_search_and_erasure_reach_every_recipient_and_spare_the_others(front):
    sent = front.send(to=JON, bcc=IDA)
    front.leave()
    waiting = front.send(to=IDA, cc=[JON, KIM], scheduled_at="in 1 hour")
    alone = front.send(to=IDA, attachments=[PDF])
    assert {message.id for message in front.stores.listed(to=IDA)} == {sent, waiting, alone}
    assert erasure.delete_some_to(front.db, IDA) == 3
    assert IDA not in str(front.db.execute("SELECT * FROM sendtrail.outgoing").fetchall())
    assert not list(attachments.read_parts(front.db, alone))
    assert {message.id for message in front.stores.listed(to=JON)} == {sent, waiting}
    operations.reschedule_email(front.db, front.key, waiting, "in 0 seconds")
    assert front.leave()[0]["to"] == [JON, KIM]


def test_attachments_are_stored_alike_in_every_spelling_and_go_with_the_contents(front):
    content = random.Random(1).randbytes(400_001)
    spellings = [base64.encodebytes(content).decode(), list(content)]
    spellings += [{"type": "Buffer", "data": list(content)}]
    spellings += [base64.urlsafe_b64encode(content).decode().rstrip("=")]
    linked = {"filename": "terms.pdf", "path": "https://acme.example/terms.pdf"}
    message_id = front.send(attachments=[*({"content": given} for given in spellings), linked])
    stored = json.loads(b"".join(attachments.read_parts(front.db, message_id)))
    assert stored == [{"content": base64.b64encode(content).decode()}] * 4 + [linked]
    front.leave()
    retention.drop_contents(front.db, timedelta())
    assert not list(attachments.read_parts(front.db, message_id))


def test_attachments_leave_one_at_a_time_and_let_other_mail_pass(front):
    heavy = {front.send(attachments=[PDF]) for _ in range(3)}
    left = front.stores.next_ids()
    plain = [front.send(), front.send()]
    assert front.stores.next_ids() == sorted(plain)
    with messages.changing(front.db):
        assert front.stores.builder.build_next(front.db, uploads=False) is None
    assert sorted([left, front.stores.next_ids(), front.stores.next_ids()]) == [
        [message_id] for message_id in sorted(heavy)
    ]


def test_bad_requests_are_refused_with_the_cause(front):
    refused = {
        "Missing `to`": an_email(to=[]),
        "Missing `html` or `text`": an_email(html=None),
        "`cc[1]` must be an email address": an_email(cc=[IDA, f"{JON}, {KIM}"]),
        "at most 50 addresses": an_email(to=[IDA] * 51),
        "`subject` must be one line": an_email(subject=f"Hi\r\nBcc: {KIM}"),
        "X-Id must be one line": an_email(headers={"X-Id": f"1\nBcc: {KIM}"}),
        "a name in `headers`": an_email(headers={"X: y": "1"}),
        "cannot set FROM": an_email(headers={"FROM": "a@globex.example"}),
        "unknown field `replyTo`": an_email(replyTo=IDA),
        "`html` holds a NUL": an_email(html="\0"),
        "together with `html`": an_email(template={"id": "welcome"}),
        "got `array`": {"to": IDA, "template": {"id": "a", "variables": {"rows": [{}]}}},
        "length <= 1000": {
            "to": IDA,
            "template": {"id": "a", "variables": dict.fromkeys(range(1001), 1)},
        },
        "Sendtrail's to set": an_email(tags=[{"name": "sendtrail_key", "value": "x"}]),
        "`scheduled_at` must be a time": an_email(scheduled_at="soon"),
        "must be base64": an_email(attachments=[{"content": "not base64!"}]),
        "or a list of bytes": an_email(attachments=[{"content": [256]}]),
        "`content` must be": an_email(attachments=[{"content": {"data": {"data": [1]}}}]),
        "either `content` or `path`": an_email(attachments=[{"filename": "a.pdf"}]),
        "http or https URL": an_email(attachments=[{"path": "receipt.pdf"}]),
        "at most 100 attachments": an_email(attachments=[PDF] * 101),
        "may be 5 MB": an_email(html="x" * 5 * 1024 * 1024),
        "cannot have attachments": [an_email(attachments=[PDF])],
        "at most 100 emails": [an_email()] * 101,
        "at least one email": [],
        "not JSON": b'{"to": ',
    }
    for cause, body in refused.items():
        assert cause in str(front.post(body, "unused"))
    assert "1 to 256" in str(front.post(an_email(), "k" * 257))
    assert front.post(an_email(), "unused")["status"] == "queued"


NOW = datetime(2030, 8, 5, 12, tzinfo=UTC)  # a Monday


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        ("2030-08-05T13:00:00.000Z", 1),
        ("2030-08-05T15:00:00+02:00", 1),
        ("2030-08-05 13:00:00+00", 1),
        ("2030-08-05T13:00", 1),
        ("Mon, 05 Aug 2030 13:00:00 GMT", 1),
        ("2030-08-05T11:59:00Z", 0),
        ("in 30 min", 0.5),
        ("In an hour", 1),
        ("in 1 day and 2 hours", 26),
        ("2 weeks from now", 336),
        ("tomorrow", 24),
        ("tomorrow at 9am", 21),
        ("today at 17:30", 5.5),
        ("Friday at 3pm ET", 103),
        ("Monday at 12am Europe/Berlin", 154),
    ],
)
def test_the_common_spellings_of_a_time(text, hours):
    assert due_time(text, NOW) == NOW + timedelta(hours=hours)


def test_other_times_are_refused():
    unclear = ["2030-08-06", "08/06/2030", "1912161600", "tomorrow at 9", "tomorrow at 13pm"]
    for text in [*unclear, "tomorrow at 9am Mars/Base", "next week", "in 9999999 weeks"]:
        with pytest.raises(ValueError, match="must be a time such as"):
            due_time(text, NOW)
    for text, cause in (("in 31 days", "30 days ahead"), ("2029-08-05T13:00Z", "in the past")):
        with pytest.raises(ValueError, match=cause):
            due_time(text, NOW)
