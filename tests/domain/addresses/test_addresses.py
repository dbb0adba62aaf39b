"""One spelling for each mailbox, and which mailboxes mail can go to."""

import subprocess
import sys
from email.utils import formataddr, getaddresses

import pytest
from email_validator import validate_email
from hypothesis import given
from hypothesis import strategies as st

from sendtrail.domain.addresses.mailboxes import _PLAIN, is_mailbox, parse_mailbox, sendable
from sendtrail.domain.addresses.normalizing import normal_address, normal_domain

KIM = "kim@xn--bcher-kva.example"


@pytest.mark.parametrize(
    "spelling",
    [
        KIM,
        "kim@bücher.example",
        "Kim <KIM@BÜCHER.example>",
        "kim@bu\u0308cher.example",
        "kim@bücher\u3002example",
        "kim@bücher.example.",
        "\u200bkim@bücher.example",
        "\ufeff k\xadim@bü\u200dcher.example\u200e\xa0",
        "\u202akim@XN--bcher-kva.example\u202c",
        "\u200bKim <kim@bücher.example>\u200b",
        "MAILTO:kim@bücher.example",
        "<mailto:kim@bücher.example>",
    ],
)
def test_a_mailbox_has_one_spelling_and_leaves_in_it(spelling):
    assert normal_address(spelling) == KIM
    assert is_mailbox(spelling)
    assert sendable(spelling).lower() in (KIM, f"kim <{KIM}>")


def test_different_domains_stay_different():
    assert normal_domain(" Straße.example. ") == "xn--strae-oqa.example"
    persian = "\u0645\u06cc\u200c\u0631\u0648\u0645.example"
    assert normal_domain(persian) != normal_domain(persian.replace("\u200c", ""))
    assert normal_domain("☃\u200b.example") == "☃.example"


@pytest.mark.parametrize(
    ("text", "leaves"),
    [
        ("Ida.Ek+a@Mail.example", None),
        ("o'brien|{x}=1@mail.example", None),
        ("ida@mail.test", None),
        ("Åsa Öberg Jr. <asa@mail.example>", None),
        ("👩\u200d🔧 <ida@mail.example>", None),
        (formataddr(('Ida "I" <Ek>, \\', "ida@mail.example")), None),
        (formataddr(("Åsa", "asa@mail.example")), None),
        ("<ida@mail.example>", "ida@mail.example"),
        ("Ek, Ida<ida@mail.example>", '"Ek, Ida" <ida@mail.example>'),
        ("Help (EU) < ida@mail.example >", '"Help (EU)" <ida@mail.example>'),
        ("ida@mail.example <ida@mail.example>", '"ida@mail.example" <ida@mail.example>'),
        ("ida@उदाहरण.भारत", "ida@xn--p1b6ci4b4b3a.xn--h2brj9c"),
    ],
)
def test_a_valid_mailbox_leaves_as_one_with_its_name(text, leaves):
    assert sendable(text) == (leaves or text)
    assert [address for _, address in getaddresses([sendable(text)])] == [
        parse_mailbox(text).address
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("josé@mail.example", "only ASCII"),
        ("ida@mail_box.example", "invalid characters"),
        ("ida@10.0.0.1", "top-level domain"),
        ("ida@printer.local", "reserved"),
        ("ida@xn--a.example", "IDNA"),
        ("ida@example", "period"),
        ("ida..ek@mail.example", "two periods"),
        ("i" * 250 + "@mail.example", "too long"),
        ("ida@mail.example, bo@mail.example", "invalid characters"),
        ("bo@mail.example, Ida <ida@mail.example>", "more than one"),
        ("Bo <bo@mail.example>, Ida <ida@mail.example>", "must be written"),
        ("Ida\r\nBcc <ida@mail.example>", "must be written"),
        ("ida@mail.example\nBcc: bo", "invalid characters"),
        ("\u200b", "@-sign"),
    ],
)
def test_what_cannot_be_mailed_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        sendable(text)


@given(st.from_regex(r"[aB1_+'.-]{1,5}@([aB1-]{1,5}\.){1,2}(com|test|Local|x1)", fullmatch=True))
def test_the_quick_check_takes_nothing_that_the_library_refuses(text):
    if _PLAIN.fullmatch(text):
        assert validate_email(text, check_deliverability=False, test_environment=True)


def test_a_plain_address_loads_no_library():
    program = """
import sys
from sendtrail.domain.addresses.mailboxes import domain_of, sendable
domain_of(sendable("Åsa <asa.ek@mail-box.example>"))
print(sorted({"email_validator", "idna"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"[]"
