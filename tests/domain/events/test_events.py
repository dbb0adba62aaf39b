import json
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from sendtrail.domain.events import formats
from sendtrail.domain.events.model import MAX_DEPTH, UnreadableError, read_event
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.infra.kafka.raw import MAX_BODY_BYTES
from sendtrail.infra.kafka.topics import MAX_RECORD_BYTES
from tests.support.webhooks import SAMPLES, email_body, raw_event

any_text = st.text(st.characters() | st.sampled_from("\0\ud83d\ufffd<>@"), max_size=8)
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | any_text,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["name", "value", "tenant_id"]) | any_text, inner, max_size=3
        )
    ),
    max_leaves=8,
)


def read(body):
    return read_event(raw_event(body), Tenancy("tenant_id"))


@pytest.mark.parametrize("name", SAMPLES)
def test_json_is_one_line_that_says_what_avro_says(name):
    as_avro, as_json = (
        formats.ENCODERS[f](event) for event in [read(SAMPLES[name])] for f in ("avro", "json")
    )
    assert b"\n" not in as_json
    assert json.loads(as_json)["payload"] == json.loads(SAMPLES[name])
    one, other = formats.decode(as_avro), formats.decode(as_json)
    assert (replace(one, json=""), one.payload) == (replace(other, json=""), other.payload)


@pytest.mark.parametrize("name", SAMPLES)
def test_every_sample_is_read_and_survives_avro(name):
    event = read(SAMPLES[name])
    record = formats.decode(formats.ENCODERS["avro"](event))
    assert record.type == name.partition("--")[0]
    assert record.json.encode() == SAMPLES[name]
    assert record.created_at == datetime.fromisoformat(json.loads(SAMPLES[name])["created_at"])
    assert record.received_at == event.raw.received_at
    assert event.about != event.raw.event_id


def test_the_released_schema_is_frozen():
    assert formats.AVRO_HEADER.hex() == "c3014d5d600318d24aaf"


def test_tags_come_as_an_object_or_an_array():
    as_array, as_object = read(SAMPLES["email.sent--tags-array"]), read(SAMPLES["email.sent"])
    assert as_array.tags == as_object.tags == {"tenant_id": "shop-01", "category": "receipt"}
    assert as_array.tenant == "shop-01"


@pytest.mark.parametrize(
    "tags",
    [
        None,
        "acme",
        {"tenant_id": ""},
        {"tenant_id": 7},
        {"Tenant_Id": "acme"},
        [{"name": "tenant_id", "value": value} for value in ("acme", "globex", "acme")],
    ],
)
def test_the_tenant_is_never_guessed(tags):
    assert read(email_body(tags=tags)).tenant is None


def test_the_tenant_is_found_behind_more_tags_than_are_kept():
    event = read(email_body(tags={f"t{n}": "x" for n in range(500)} | {"tenant_id": "acme"}))
    assert (event.tenant, len(event.tags)) == ("acme", 100)


@pytest.mark.parametrize(
    "spelling",
    ["2026-03-04T09:15:02.500Z", "2026-03-04 09:15:02.5+00", "2026-03-04T10:15:02.500000+01:00"],
)
def test_each_spelling_of_a_time_is_the_same_instant(spelling):
    event = read(email_body(created_at=spelling) | {"created_at": spelling})
    assert event.created_at == event.email_created_at == datetime(2026, 3, 4, 9, 15, 2, 500000, UTC)


def test_recipients_are_normalised_and_a_folder_is_none():
    event = read(email_body(to=['"Ida <3" <Ida@Example.COM>', " bo@example.com ", 7]))
    assert event.recipients == ["ida@example.com", "bo@example.com"]
    assert read(SAMPLES["inbox.thread.folder.updated"]).recipients == []
    assert read(SAMPLES["suppression.added"]).recipients == ["gone@example.com"]


@pytest.mark.parametrize(
    "odd",
    [b'"cut \\ud83d"', b"1e999", b"9" * 5000, b"[" * (MAX_DEPTH - 2) + b"]" * (MAX_DEPTH - 2)],
    ids=["half a surrogate pair", "huge float", "huge integer", "deepest nesting"],
)
def test_one_odd_field_leaves_an_event_readable(odd):
    body = json.dumps(email_body(subject="ODD")).encode().replace(b'"ODD"', odd)
    for encode in formats.ENCODERS.values():
        assert formats.decode(encode(read(body))).tenant == "acme"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"", "not_json"),
        (b'{"type": "a", "n": NaN}', "not_json"),
        (b'{"type": "\xff"}', "not_utf8"),
        (b"null", "not_an_object"),
        (b'{"type": 7}', "no_type"),
        (b'{"type": "a", "n": %b}' % (b"[" * MAX_DEPTH + b"]" * MAX_DEPTH), "too_deep"),
        (b"[" * 100_000, "too_deep"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_an_unreadable_body_gives_its_reason(body, reason):
    with pytest.raises(UnreadableError, match=reason):
        read(body)


@given(
    st.fixed_dictionaries(dict.fromkeys(["email_id", "to", "tags", "id", "created_at"], any_json))
)
def test_any_values_give_fields_that_postgres_and_avro_take(data):
    event = read({"type": "email.sent", "created_at": data["created_at"], "data": data})
    record = formats.decode(formats.ENCODERS["avro"](event))
    texts = [event.about, *record.recipients, *record.tags, *record.tags.values()]
    assert b"\0" not in "".join(texts).encode()


@given(st.binary(max_size=40))
def test_any_bytes_are_an_event_or_unreadable(noise):
    with suppress(UnreadableError):
        assert read(b'{"type":"a","data":"%b"}' % noise).type == "a"


@pytest.mark.parametrize("encode", formats.ENCODERS.values())
def test_the_worst_body_fits_in_a_record(encode):
    wide = "\N{GRINNING FACE}" * 400
    body = email_body(to=[wide] * 300, tags={f"{n}{wide}": wide for n in range(200)}, email_id=wide)
    text = json.dumps(body, ensure_ascii=False).encode()
    assert len(encode(read(text.ljust(MAX_BODY_BYTES)))) < MAX_RECORD_BYTES - 100_000
