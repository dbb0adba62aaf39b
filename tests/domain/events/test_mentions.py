import pytest

from sendtrail.domain.erasure.redaction import PLACEHOLDER, redact
from sendtrail.domain.events.mentions import addresses_in_text
from tests.support.spellings import IDA, OTHERS, SPELLINGS


@pytest.mark.parametrize(("address", "before", "spelt", "after"), SPELLINGS)
def test_an_address_is_taken_out_and_the_rest_left(address, before, spelt, after):
    assert redact(before + spelt + after, address) == before + PLACEHOLDER + after


@pytest.mark.parametrize("text", OTHERS)
def test_another_address_is_left_alone(text):
    assert [redact(t, IDA) for t in (text, f"To {text} now")] == [text, f"To {text} now"]


@pytest.mark.parametrize(
    "key",
    ["welcome-ida@x.example", "reset_ida@x.example_17", "7ida@x.example.v2", "a:IDA%40x.example"],
)
def test_a_key_joins_an_address_to_anything(key):
    assert IDA in addresses_in_text(key, loosely=True)
    assert IDA not in addresses_in_text(key.lower().replace("ida", "frida"), loosely=True)
