"""Bad requests get a clear answer, and no key's requests hold up another's."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from sendtrail.api import limits
from sendtrail.domain.access import keys
from tests.support.waiting import wait_for

KIB = 1024


def nested(depth):
    return '{"data":' + "[" * (depth - 1) + "]" * (depth - 1) + "}"


@pytest.mark.parametrize(
    ("request_line", "body", "status", "words"),
    [
        ("GET /nothing", None, 404, "no such path"),
        ("GET /toys?name=a&name=b", None, 422, "`name` takes one value"),
        ("GET /toys?nmae=a", None, 422, "no field `nmae`"),
        ("GET /toys?name=%00", None, 422, "not text"),
        ("GET /toys?number=99999999999", None, 422, "out of range"),
        ("GET /toys?since=0001-01-01T00:00%2B14:00", None, 422, "`since` is not valid"),
        ("GET /toys", '{"name": "a"}', 422, "in the query"),
        ("POST /toys?name=a", None, 422, "in a JSON body"),
        ("PUT /toys/a", '{"name": "b"}', 422, "`name` is given in the path"),
        ("POST /toys", "[]", 400, "not a JSON object"),
        ("POST /toys", b'{"name": "\xff"}', 400, "not a JSON object"),
        ("POST /toys", '{"name": "\\ud800"}', 400, "not a JSON object"),
        pytest.param("GET /toys?name=" + "a" * 9000, None, 400, "over 8,190 bytes", id="long"),
        pytest.param("POST /toys", nested(33), 422, "nested at most 32", id="deep"),
        pytest.param("POST /toys", nested(100_000), 422, "nested at most 32", id="deeper"),
    ],
)
def test_a_bad_request_is_told_why(toys, request_line, body, status, words):
    said = toys.api.admin.request(*request_line.split(), content=body)
    assert (said.status_code, list(said.json())) == (status, ["code", "message"])
    assert words in said.json()["message"]
    assert said.headers["cache-control"] == "no-store"


def test_what_has_one_meaning_is_taken(toys):
    query = "since=2027-01-01T12:00:00+02:00&recipient=ida+x@a.example&name=a+b@c&types=a&types=b"
    given = toys.api.admin.get(f"/toys?{query}").json()["given"]
    assert (given["since"], given["recipient"]) == ("2027-01-01T12:00:00+02:00", "ida+x@a.example")
    assert (given["name"], given["types"]) == ("a b@c", ["a", "b"])
    assert toys.api.admin.put("/toys/a%2Fb", json={"name": "a/b"}).status_code == 200
    assert toys.api.admin.post("/toys", content=nested(32)).status_code == 200


def test_errors_have_their_headers(toys):
    assert set(toys.api.admin.delete("/toys").headers["allow"].split(",")) == {"GET", "POST"}
    for header in ("", "Bearer", "Basic a", "Bearer junk"):
        said = toys.api.admin.get("/toys", headers={"authorization": header})
        assert (said.status_code, said.headers["www-authenticate"]) == (401, "Bearer")
    for key in ("", "x" * 257):
        assert toys.api.admin.post("/toys", headers={"idempotency-key": key}).status_code == 422


def test_a_revoked_key_is_refused_at_once(toys):
    client = toys.api.client()
    assert client.get("/toys").status_code == 200
    digest = keys.digest_of(client.headers["authorization"].split()[1])
    toys.sql("UPDATE sendtrail.api_keys SET revoked_at = now() WHERE digest = %s", digest)
    assert client.get("/toys").status_code == 401


@pytest.mark.parametrize(("tenant", "limit"), [(None, 4096 * KIB), ("acme", 256 * KIB)])
def test_a_body_has_a_limit_however_it_comes(toys, tenant, limit):
    client, body = toys.api.client(tenant=tenant), b"{}".ljust(limit)
    assert client.post("/toys", content=body).status_code == 200
    for larger in (body + b" ", iter([body, b" "])):
        said = client.post("/toys", content=larger).json()
        assert said == {"code": "too_large", "message": f"The body is over {limit // KIB} KiB."}


def test_a_key_over_its_rate_is_refused_and_others_are_not(toys, monkeypatch):
    monkeypatch.setattr(limits, "BOUND_KEY", limits.Limit(rate=1, open=5, running=2))
    busy, other = toys.api.client(tenant="busy"), toys.api.client(tenant="busy")
    said = [busy.get("/toys") for _ in range(25)]
    assert all(answer.status_code == 200 for answer in said[:10])
    refused = next(answer for answer in said if answer.is_error)
    assert (refused.json()["code"], refused.headers["retry-after"]) == ("rate_limited", "1")
    assert other.get("/toys").status_code == 200


def test_a_tenants_slow_requests_hold_up_no_other_however_many_keys_it_has(toys, monkeypatch):
    monkeypatch.setattr(limits, "TENANT", limits.Limit(rate=100, open=20, running=4))
    headers = [{"authorization": f"Bearer {toys.api.new_key(tenant='slow')}"} for _ in range(7)]
    other = toys.api.client(tenant="quick")
    with ThreadPoolExecutor(21) as pool:
        slow = [pool.submit(other.get, "/toys?hold=true", headers=h) for h in headers * 3]
        try:
            wait_for(lambda: any(call.done() for call in slow) and len(toys.held) >= 4)
            assert other.get("/toys").status_code == toys.api.admin.get("/toys").status_code == 200
            assert len(toys.held) == 4
        finally:
            toys.go_on.set()
    assert sorted(call.result().status_code for call in slow) == [200] * 20 + [429]


def test_junk_keys_are_looked_up_together(toys, monkeypatch):
    asked = []
    monkeypatch.setattr(
        "sendtrail.api.key_check.find_keys", lambda _, digests: asked.append(digests) or {}
    )
    monkeypatch.setattr("sendtrail.api.key_check._REST_SECONDS", 0.3)
    with httpx.Client(base_url=toys.api.url) as client, ThreadPoolExecutor(30) as pool:
        junk = [{"authorization": f"Bearer {number}"} for number in range(30)]
        said = pool.map(lambda h: client.get("/api/v1/toys", headers=h).status_code, junk)
        assert set(said) == {401}
    assert len(asked) < 15
