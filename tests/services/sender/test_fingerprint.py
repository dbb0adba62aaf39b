import json

from hypothesis import given
from hypothesis import strategies as st

from sendtrail.domain.access.keys import ApiKey
from sendtrail_sender.request import read_request

TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=5)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)
VARIABLES = st.dictionaries(TEXT, VALUES, max_size=3)


def fingerprint(variables, **spelling):
    body = {"trigger_key": "t", "to": "ida@example.com", "variables": variables, "tags": {"a": "b"}}
    key = ApiKey("key", "live", None, [])
    return read_request(json.dumps(body, **spelling).encode(), "k", key, "tenant_id").fingerprint


@given(VARIABLES, VARIABLES)
def test_it_tells_payloads_apart_and_spellings_not(one, other):
    respelt = fingerprint(one, sort_keys=True, ensure_ascii=False, indent=1)
    assert fingerprint(one) == respelt
    is_same = json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
    assert (fingerprint(other) == respelt) == is_same


def test_it_never_changes_since_stored_keys_rest_on_it():
    variables = {"b": [1.0, 2.5, 1e-7, None, True], "a": {"é": "\n😀"}}
    assert (
        fingerprint(variables).hex()
        == "a087b22019e278ad1d62674763a7696d3f8d8e88dbed1e3778efb1d174428c0f"
    )
