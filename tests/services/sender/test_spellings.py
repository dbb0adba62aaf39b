"""One mailbox is one mailbox, also in what the version before has stored."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sendtrail.domain.erasure.store import erased_among
from sendtrail.domain.sending import messages
from sendtrail.domain.suppressions import respelling
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.domain.suppressions.store import LIFTED, Update, reasons_for
from sendtrail.infra.database import connect
from sendtrail.infra.migrations import MIGRATIONS, migrate

KIM, UNICODE = "kim@xn--bcher-kva.example", "kim@bücher.example"
NOW = datetime.now(UTC)
EARLIER = NOW - timedelta(hours=1)


@pytest.fixture
def old(blank, tmp_path):
    """A database as it was before addresses had one spelling."""
    (folder := tmp_path / "migrations").mkdir()
    for script in sorted(MIGRATIONS.glob("[0-9]*"))[:12]:
        shutil.copy(script, folder)
    migrate(blank.settings, folder)
    with connect(blank.settings) as db:
        yield db


def suppress_as_before(db, address, reason, at=NOW):
    query = "INSERT INTO sendtrail.suppressions SELECT sendtrail.suppression_key(%s), %s, %s, ''"
    db.execute(query, [address, at, reason])


def erase_as_before(db, address):
    query = "INSERT INTO sendtrail.erasures VALUES (sendtrail.address_digest(%s), now())"
    db.execute(query, [address])


def store_as_before(db, name, address):
    email = json.dumps({"from": "Bö <hi@bücher.example>", "to": [f"Kim <{address}>"]})
    domain = "acme.example" if address.isascii() else "bücher.example"
    db.execute(
        """
        INSERT INTO sendtrail.outgoing (id, recipient, domain, email, created_at, due_at, step,
                                        mode, idempotency_key, journey_id, state)
        VALUES (%s, %s, %s, %s, now(), now(), 1, 'live', 'k', 'j', 'queued')
        """,
        [f"stm_{int(NOW.timestamp() * 1000):012x}{name}", address, domain, email],
    )
    db.execute(
        """
        INSERT INTO sendtrail.archive (received_at, event_id, source, recipients, tags, body)
        VALUES (now(), %s, 'webhook', %s, '{}', '')
        """,
        [name, ["bo@x.example", address]],
    )
    add_delivery(db, name, address, "sent_at")


def add_delivery(db, email_id, address, time):
    columns = f"email_created_at, email_id, recipient, {time}"
    query = f"INSERT INTO sendtrail.deliveries ({columns}) VALUES (now(), %s, %s, %s)"
    db.execute(query, [email_id, address, NOW])


def rows(db, query):
    return db.execute(query).fetchall()


def test_what_was_stored_is_respelled_and_the_rest_left_alone(blank, old):
    store_as_before(old, "a", UNICODE)
    store_as_before(old, "b", "plain@x.example")
    add_delivery(old, "a", KIM, "ended_at")
    suppress_as_before(old, "plain@x.example", "manual")
    suppress_as_before(old, KIM, LIFTED, EARLIER)
    suppress_as_before(old, UNICODE, "complaint")
    suppress_as_before(old, "\u200bback@x.example", "bounce", EARLIER)
    suppress_as_before(old, "back@x.example", LIFTED)
    for n in range(suppressions.AT_ONCE + 1):
        suppress_as_before(old, f"\u200b{n}@x.example", "manual")
    old.execute(
        "INSERT INTO sendtrail.sending_domains VALUES (%s, %s, true, ''), (%s, %s, false, '')",
        ["bücher.example", NOW, "xn--bcher-kva.example", EARLIER],
    )
    untouched = " UNION ALL ".join(
        f"SELECT xmin::text FROM sendtrail.{table} AS t WHERE t::text LIKE '%plain@%'"
        for table in ("archive", "deliveries", "outgoing", "suppressions")
    )
    versions = rows(old, untouched)

    migrate(blank.settings)
    respelling.respell_all(old)

    assert len(versions) == 4
    assert rows(old, untouched) == versions
    assert reasons_for(old, [KIM, "back@x.example"]) == {KIM: "complaint"}
    everyone = [f"{n}@x.example" for n in range(suppressions.AT_ONCE + 1)]
    assert list(reasons_for(old, everyone)) == everyone
    assert rows(old, "SELECT name, can_send FROM sendtrail.sending_domains") == [
        ("xn--bcher-kva.example", True)
    ]
    query = "SELECT recipient, sent_at, ended_at FROM sendtrail.deliveries WHERE email_id = 'a'"
    assert rows(old, query) == [(KIM, NOW, NOW)]
    assert_respelled(old)


def assert_respelled(db):
    query = "SELECT recipients FROM sendtrail.archive WHERE event_id = 'a'"
    assert rows(db, query) == [(["bo@x.example", KIM],)]
    query = "SELECT recipient, domain, email::json FROM sendtrail.outgoing ORDER BY id LIMIT 1"
    email = {"from": "Bö <hi@xn--bcher-kva.example>", "to": [f"Kim <{KIM}>"]}
    assert rows(db, query) == [(KIM, "xn--bcher-kva.example", email)]


def test_who_was_erased_in_unicode_stays_erased_and_suppressed(blank, old):
    twice, lifted = "two@xn--bcher-kva.example", "lift@xn--bcher-kva.example"
    for address in (UNICODE, twice, "two@bücher.example", "lift@bücher.example"):
        erase_as_before(old, address)
    suppress_as_before(old, UNICODE, "complaint")
    suppress_as_before(old, twice, LIFTED, EARLIER)
    suppress_as_before(old, "two@bücher.example", "bounce")
    suppress_as_before(old, "lift@bücher.example", "bounce", EARLIER)
    suppress_as_before(old, lifted, LIFTED)

    migrate(blank.settings)

    assert erased_among(old, [KIM, twice, "bo@xn--bcher-kva.example"]).keys() == {KIM, twice}
    assert reasons_for(old, [KIM, twice, lifted]) == {KIM: "complaint", twice: "bounce"}
    suppressions.record(old, [Update(KIM, NOW + timedelta(seconds=1), "bounce")])
    erase_as_before(old, KIM)
    suppressions.pseudonymize(old, KIM)
    assert reasons_for(old, [KIM]) == {KIM: "bounce"}
    assert suppressions.set_by_hand(old, [KIM], LIFTED) == 1
    assert reasons_for(old, [KIM]) == {}
    assert rows(old, "SELECT FROM sendtrail.suppressions WHERE address LIKE '%@%'") == []


def test_what_the_old_services_write_after_the_migration_is_not_missed(deployment):
    with connect(deployment.settings) as db:
        suppress_as_before(db, UNICODE, "bounce")
        suppress_as_before(db, "josé@x.example", "bounce")
        store_as_before(db, "a", UNICODE)
        with messages.changing(db):
            assert suppressions.respell_some(db)
            assert not suppressions.respell_some(db)
        assert len(reasons_for(db, [KIM, "josé@x.example"])) == 2
        respelling.catch_up(db)
        assert_respelled(db)


def test_mail_does_not_leave_past_a_suppression_that_an_old_service_has_just_written(shared):
    suppress_as_before(shared.db, "late@bücher.example", "complaint")
    _, answer = shared.post(shared.body(to="late@xn--bcher-kva.example"))
    shared.await_state(answer["message_ids"], "suppressed", "complaint")


def test_an_unsuppressed_address_leaves_in_punycode_with_its_name(shared):
    shared.await_state(shared.send(to="Åsa <\u200bAsa@bücher.example>"), "sent")
    assert len(shared.mail("Åsa <Asa@xn--bcher-kva.example>")) == 1


def test_postgres_decodes_punycode_as_python_does(shared):
    def decoded(label):
        return shared.db.execute("SELECT sendtrail.unicode_label(%s)", [label]).fetchone()[0]

    @given(st.text(st.characters(categories=["Ll", "Lo", "Nd"]) | st.just("-"), max_size=10))
    def valid(text):
        assert decoded("xn--" + f"{text}ü".encode("punycode").decode()) == f"{text}ü"

    @given(st.from_regex(r"xn--[a-z0-9-]{0,59}", fullmatch=True))
    def anything(label):
        assert decoded(label)

    valid()
    anything()
    assert decoded("xn--" + "9" * 59) == "xn--" + "9" * 59


@pytest.mark.parametrize(
    ("suppressed", "asked"),
    [
        (KIM, UNICODE),
        ("ann@bücher.example", "ann@xn--bcher-kva.example"),
        ("left@x.example", "\u200bleft@x.example"),
        ("\u200bbo@x.example", "bo@x.example"),
    ],
)
def test_a_suppression_holds_in_every_spelling(shared, suppressed, asked):
    assert shared.deployment.run("suppressions", "add", suppressed).returncode == 0
    assert shared.outcome(shared.body(to=asked)) == (202, "suppressed")
    [entry] = shared.deployment.report("suppressions", "list", asked)
    assert entry["address"] in shared.resend.account.suppressed
    assert shared.deployment.report("find", asked)[0]["address"] == entry["address"]


@pytest.mark.parametrize(
    "to", [UNICODE, "\u200bbo@x.example", "josé@x.example", "bo@x_y.example", "mailto:b@x.example"]
)
def test_the_stand_in_refuses_what_resend_does(shared, to):
    url, key = shared.deployment.settings.resend_access()
    email = {"from": "hi@acme.example", "to": to, "subject": "Hi", "text": "Hi"}
    with httpx.Client(base_url=url, headers={"authorization": f"Bearer {key}"}) as http:
        answer = http.post("/emails", json=email)
    assert (answer.status_code, "`to`" in answer.text) == (422, True)
