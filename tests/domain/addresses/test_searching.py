import pytest

from sendtrail.domain.addresses.searching import AddressSearch, read_search

MARIA = "maria.lopez@customer.example"


@pytest.mark.parametrize(
    "pasted",
    [
        *("{}", "Maria Lopez [mailto:{}]", "{0} <mailto:{0}>", "Maria Lopez {}", "Maria <{}>;"),
        *('"{}"', "'{}'", "\u201c{}\u201d", "\u2018{}\u2019", "({})", "To: '{}' today"),
        *("{},", "{}.", "{}\u200b", " {} .\u200b", "mailto:{}?subject=Hi", "old@x.example <{}>"),
    ],
)
def test_an_address_is_read_out_of_what_was_pasted(pasted):
    assert read_search(pasted.format(MARIA.title())).address == MARIA


@pytest.mark.parametrize(
    ("typed", "start", "domain"),
    [
        ("Maria", "maria", None),
        ("maria.lopez@", "maria.lopez@", None),
        ("o'brien@cust", "o'brien@cust", None),
        ("@Customer.Example,", None, "customer.example"),
        ("bücher.example", "bücher.example", "xn--bcher-kva.example"),
        ("@", None, None),
        ('" "', None, None),
    ],
)
def test_a_part_is_a_start_or_a_domain(typed, start, domain):
    assert (read_search(typed), read_search(typed).address) == (AddressSearch(start, domain), None)
