"""G10, checked on every path of the OpenAPI file, so that no later one can be left out."""

import json
import re
from dataclasses import dataclass, replace
from string import Template
from urllib.parse import quote

import httpx
import pytest
from jsonschema import Draft202012Validator

from sendtrail.api import app
from sendtrail.api.endpoints import ENDPOINTS
from sendtrail.api.openapi import describe
from sendtrail.domain.access.scopes import SCOPES, allows
from sendtrail.domain.tenants.reach import ALL_TENANTS
from tests.api.isolation_cases import CASES, NAMING, NOT_NAMING, PLAIN
from tests.api.two_tenants import mentions, stored_rows, things_of, two_tenants

JSON = "application/json"
NOBODYS = things_of("nobody")
_VARYING = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+|\d{10}\.\d+|\b(?:job|rpl|key|st_live)_\w+")


@dataclass
class Described:
    id: str
    method: str
    path: str
    scope: str
    for_tenants: bool
    fields: set
    is_change: bool
    result: Draft202012Validator

    def ask(self, client, request, things=NOBODYS, **options):
        fields = json.loads(Template(json.dumps(request)).substitute(things))
        path = re.sub(r"{(\w+)}", lambda m: quote(fields.pop(m[1], "x"), safe=""), self.path)
        place = "params" if self.method in ("GET", "DELETE") else "json"
        return client.request(self.method, path, **{place: fields}, **options)

    def naming(self):
        return {n: NAMING[n] for n in self.fields & NAMING.keys() if (self.id, n) not in NOT_NAMING}

    def probes(self):
        """Yield requests in which one field names `$other_...`, and the rest our own things."""
        for number, request in enumerate(CASES[self.id]):
            for name, value in sorted(((self.naming() if not number else {}) | request).items()):
                if "$" in (text := json.dumps(value)):
                    yield request | {name: json.loads(text.replace("$", "$other_"))}


def read_operations():
    document = describe(ENDPOINTS)
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            names = {parameter["name"] for parameter in operation["parameters"]}
            if body := operation.get("requestBody"):
                schema = body["content"][JSON]["schema"]["$ref"].rpartition("/")[2]
                names |= set(document["components"]["schemas"][schema]["properties"])
            result = next(iter(operation["responses"].values()))["content"][JSON]["schema"]
            yield Described(
                *(operation["operationId"], method.upper(), path.removeprefix("/api/v1")),
                *(operation["security"][0]["key"][0], operation["x-for-tenants"]),
                *(names - {"Idempotency-Key"}, "Idempotency-Key" in names),
                Draft202012Validator(result | {"components": document["components"]}),
            )


@pytest.fixture(scope="module")
def operations():
    return sorted(read_operations(), key=lambda operation: operation.is_change)


class Walk:
    """Collects what a client learns or changes of the other tenant's."""

    def __init__(self, api, ours, theirs):
        self.api, self.ours, self.theirs = api, ours, theirs

    def faults(self, client, operations):
        found, before = [], self.rows()
        for operation in operations:
            for probe in operation.probes():
                # The first may change our own things, and the two that count then meet the same.
                _, theirs, nobodys = (
                    self._probe(client, operation, probe, other)
                    for other in (NOBODYS, self.theirs, NOBODYS)
                )
                if theirs != nobodys or int(theirs[:3]) >= 500:
                    found.append(f"{operation.id} tells apart {probe}: {theirs} | {nobodys}")
                found += self._leaks(operation, theirs)
        # Last, since these end and revoke our own things.
        for operation in operations:
            for request in CASES[operation.id]:
                answer = operation.ask(client, request, self.ours)
                found += self._leaks(operation, answer.text)
                if request is CASES[operation.id][0] and answer.status_code in (403, 422):
                    found.append(f"{operation.id} has a case that proves nothing: {answer.text}")
        for row in before ^ self.rows():
            if mentions(row, self.theirs) or not mentions(row, self.ours):
                found.append(f"changed {row}")
        return found

    def rows(self):
        return stored_rows(self.api.deployment)

    def _probe(self, client, operation, probe, other):
        """Return the answer, without what the request itself named."""
        things = self.ours | {f"other_{kind}": value for kind, value in other.items()}
        answer = operation.ask(client, probe, things)
        if answer.status_code == 202:  # It would echo the probe, and count against a limit.
            job = answer.json()["job"]["id"]
            self.api.deployment.sql("DELETE FROM sendtrail.replays WHERE job_id = %s", job)
            self.api.deployment.sql("DELETE FROM sendtrail.jobs WHERE id = %s", job)
        [named] = re.findall(r"\$other_(\w+)", json.dumps(probe))
        text = answer.text.replace(other[named], f"<{named}>")
        return f"{answer.status_code} {_VARYING.sub('<varies>', text)}"

    def _leaks(self, operation, text):
        return [f"{operation.id} shows {thing}: {text}" for thing in mentions(text, self.theirs)]


@pytest.fixture(scope="module")
def walk(servers, tmp_path_factory):
    with two_tenants(servers, tmp_path_factory.mktemp("tenants")) as made:
        yield Walk(*made)


def test_every_operation_that_is_open_to_tenants_has_a_case_for_every_field(operations):
    assert [o.id for o in operations if o.for_tenants and o.id not in CASES] == []
    unjudged = [
        (operation.id, field)
        for operation in operations
        if operation.for_tenants
        for field in operation.fields - {*CASES[operation.id][0], *NAMING, *PLAIN}
    ]
    assert unjudged == []


def test_no_path_answers_without_a_key_or_without_its_scope(walk, operations):
    before = walk.rows()
    with httpx.Client(base_url=f"{walk.api.url}/api/v1") as client:
        assert {operation.ask(client, {}).status_code for operation in operations} == {401}
        assert walk.rows() == before
        for scope in {operation.scope for operation in operations}:
            all_others = [other for other in SCOPES if not allows([other], scope)]
            headers = {"authorization": f"Bearer {walk.api.new_key(*all_others)}"}
            for operation in (o for o in operations if o.scope == scope):
                assert operation.ask(client, {}, headers=headers).status_code == 403, operation.id


def test_both_tenants_have_something_to_find_by_every_query_and_field(walk, operations):
    """Otherwise the walk would compare empty answers. These also show that the file is true."""
    for things in (walk.ours, walk.theirs):
        client = walk.api.client(tenant=things["tenant"])
        for operation in (o for o in operations if o.for_tenants and not o.is_change):
            first = CASES[operation.id][0]
            for request in [first, *({n: v} | first for n, v in operation.naming().items())]:
                answer = operation.ask(client, request, things)
                assert answer.is_success, (operation.id, request, answer.text)
                assert answer.json().get("data") != [], (operation.id, request)
                operation.result.validate(answer.json())


def test_a_test_key_reaches_nothing_live(walk, operations):
    client = walk.api.client(mode="test")
    of_messages = [o for o in operations if o.scope.startswith("messages:")]
    for operation in operations:
        assert operation in of_messages or operation.ask(client, {}).status_code == 403
    assert walk.faults(client, of_messages) == []


def test_a_bound_key_reads_and_changes_nothing_of_the_other_tenants(walk, operations):
    client = walk.api.client(tenant="acme")
    for operation in operations:
        assert operation.for_tenants or operation.ask(client, {}).status_code == 403, operation.id
    faults = walk.faults(client, [operation for operation in operations if operation.for_tenants])
    assert not faults, "\n".join(faults)


def test_the_walk_fails_if_the_api_forgets_a_keys_tenant(walk, operations, monkeypatch):
    caller_of = app._caller
    monkeypatch.setattr(app, "_caller", lambda key: replace(caller_of(key), reach=ALL_TENANTS))
    some = [o for o in operations if o.id in ("get_event", "list_jobs", "revoke_key")]
    faults = "\n".join(walk.faults(walk.api.client(tenant="acme"), some))
    for fault in ("get_event tells apart", "list_jobs shows globex", "changed api_keys"):
        assert fault in faults
