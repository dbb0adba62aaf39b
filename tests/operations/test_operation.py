"""What all operations have in common."""

from dataclasses import dataclass, replace

import pytest

from sendtrail.errors import RefusedError
from sendtrail.operations.operation import Request, Time, change, query
from tests.support.api import calling


class Wait(Request):
    seconds: float = 0
    tenant: str | None = None
    since: Time | None = None


@dataclass
class Waited:
    reach: object

    def summary(self):
        return "Waited."


def wait(context, request):
    context.db.execute("SELECT pg_sleep(%s)", [request.seconds])
    return Waited(context.caller.narrow(request.tenant))


READ, WRITE = query("gaps:read", for_tenants=True)(wait), change("gaps:write", "Wait")(wait)


def code_of(operation, context, **fields):
    with pytest.raises(RefusedError) as refusal:
        operation(context, Wait.parse(fields))
    return refusal.value.code


def test_a_caller_needs_the_scope_and_keeps_to_its_reach(deployment):
    with calling(deployment, scopes=["gaps:read"]) as context:
        assert READ(context, Wait(tenant="acme")).reach == "acme"
        assert code_of(WRITE, context) == "forbidden"
    with calling(deployment, scopes=["gaps:write"], reach="acme") as context:
        assert READ(context, Wait()).reach == "acme"
        assert code_of(READ, context, tenant="globex") == "not_found"
        assert code_of(WRITE, context) == "forbidden"


def test_a_slow_query_is_canceled_and_each_change_is_logged(deployment):
    with calling(deployment) as context:
        assert code_of(WRITE, replace(context, time_limit=0.1), seconds=30) == "timeout"
        WRITE(context, Wait())
        READ(context, Wait())
    refused, done = deployment.sql(
        "SELECT name, action, outcome FROM sendtrail.activity ORDER BY id"
    )
    assert refused[2].startswith("Refused: That took over 0.1 s.")
    assert done == ("test", "Wait", "Waited.")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"since": "yesterday"}, "`since` is not valid: 'yesterday' is neither a time"),
        ({"tenant": "a\0"}, "`tenant` is not valid: it holds a character that is not text"),
        ({"tennant": "a"}, "There is no field `tennant`."),
    ],
)
def test_a_refusal_names_the_field(fields, message):
    with pytest.raises(RefusedError, match=message) as refusal:
        Wait.parse(fields)
    assert (refusal.value.code, refusal.value.field) == ("invalid_request", *fields)
