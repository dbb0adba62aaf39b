"""A large request for a journey is measured before anything is built from it."""

import json
import tracemalloc

import pytest

from sendtrail.domain.access.keys import ApiKey
from sendtrail.errors import RefusedError
from sendtrail_sender.request import read_request

BODY = {"trigger_key": "receipt", "to": "ida@mail.example", "idempotency_key": "order-1"}


def read(body):
    return read_request(memoryview(body), None, ApiKey("key", "live", None, []), "tenant_id")


@pytest.mark.parametrize(
    ("make_fields", "encoding", "cause"),
    [
        (lambda: {"attachments": [{}] * 100_000}, "utf-8", "at most 100 attachments"),
        (lambda: {"attachments": [{}] * 100_000}, "utf-8-sig", "at most 100 attachments"),
        (lambda: dict.fromkeys(range(50_000)), "utf-8", "not counting its attachments"),
        (lambda: {"attachments": [{"content": "A" * 400_000}]}, "utf-16", "must be in UTF-8"),
    ],
)
def test_one_past_the_limits_is_refused_in_less_memory_than_its_size(make_fields, encoding, cause):
    body = json.dumps(BODY | make_fields()).encode(encoding)
    tracemalloc.start()
    try:
        with pytest.raises(RefusedError, match=cause):
            read(body)
        assert tracemalloc.get_traced_memory()[1] < len(body) / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("field", ["attachments", "Attachments"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_its_attachments_do_not_count(field, encoding):
    body = json.dumps(BODY | {field: [{"content": "A" * 400_000}]}).encode(encoding)
    assert read(body).options.attachments.described == [{"size": 300_000}]
