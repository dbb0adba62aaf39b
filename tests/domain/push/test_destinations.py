"""The rule on where a request may go, as a pure function. Nothing here connects anywhere."""

from ipaddress import ip_address, ip_network

import pytest

from sendtrail.domain.push.destinations import check_headers, check_url, may_connect
from sendtrail.errors import SendtrailError
from sendtrail.infra.settings import Settings
from tests.support.webhooks import SECRET

LOOPBACK, OFFICE = [ip_network("127.0.0.0/8")], [ip_network("10.1.0.0/16")]
PUBLIC = ["8.8.8.8", "2606:4700::1111", "::ffff:8.8.8.8", "64:ff9b::808:808"]
NOT_PUBLIC = [
    *("0.0.0.0", "127.0.0.1", "10.0.0.1", "172.16.0.1", "192.168.1.1", "100.64.0.1"),
    *("169.254.169.254", "168.63.129.16", "192.0.2.1", "198.18.0.1", "224.0.0.1", "240.0.0.1"),
    *("255.255.255.255", "::", "::1", "fe80::1", "fec0::1", "fd00:ec2::254", "ff02::1"),
    *("::ffff:127.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "2002:7f00:1::", "2001::1"),
]


def test_by_default_only_https_to_a_public_address_is_allowed():
    def allowed(https):
        addresses = PUBLIC + NOT_PUBLIC
        return [a for a in addresses if may_connect(ip_address(a), https=https, allowed=[])]

    assert (allowed(https=True), allowed(https=False)) == (PUBLIC, [])


def test_plain_http_is_allowed_only_in_the_allowed_networks():
    addresses = ["10.1.2.3", "::ffff:10.1.2.3", "10.2.0.1", "8.8.8.8"]
    verdicts = [may_connect(ip_address(a), https=False, allowed=OFFICE) for a in addresses]
    assert verdicts == [True, True, False, False]


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("https://hooks.example.com/resend?token=1", []),
        ("https://bücher.example:8443/ü", []),
        ("http://localhost:3000", LOOPBACK),
        ("http://receiver.internal/events", OFFICE),
    ],
)
def test_a_url_that_may_work_is_accepted(url, allowed):
    check_url(url, allowed)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("hooks.example.com", "https://"),
        ("ftp://example.com", "https://"),
        ("http://example.com", "https://"),
        ("https://", "host|not a URL"),
        ("https://example.com:0", "port"),
        ("https://example.com:99999", "not a URL"),
        ("https://a..example.com", "host|not a URL"),
        ("https://ida:secret@example.com", "Authorization"),
        ("https://example.com/a\r\nb", "control"),
        *(
            (f"https://{host}/", "not public")
            for host in ("localhost", "a.localhost.", "127.1", "0x7f000001", "2130706433", "[::1]")
        ),
    ],
)
def test_a_url_that_cannot_work_is_refused_with_the_cause(url, cause):
    with pytest.raises(ValueError, match=cause):
        check_url(url, [])


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "a"},
        {"svix-id": "a"},
        {"Content-Length": "1"},
        {"a b": "c"},
        {"a": "hidden\r\nb: c"},
        {"a": "1", "A": "2"},
        {"a": "x" * 9000},
    ],
)
def test_a_header_that_would_change_the_request_is_refused_without_its_value(headers):
    with pytest.raises(ValueError, match=r"^(?!.*hidden)"):
        check_headers(headers)


def test_only_the_sandbox_allows_loopback_unasked():
    assert Settings.parse({"RESEND_WEBHOOK_SECRET": SECRET}).push_networks == ()
    assert LOOPBACK[0] in Settings.parse({"SENDTRAIL_SANDBOX_SECRET": SECRET}).push_networks
    given = Settings.parse({"SENDTRAIL_PUSH_ALLOWED_NETWORKS": "10.1.0.0/16, ::1"})
    assert given.push_networks == (*OFFICE, ip_network("::1"))
    with pytest.raises(SendtrailError, match=r"SENDTRAIL_PUSH_ALLOWED_NETWORKS: .*office"):
        Settings.parse({"SENDTRAIL_PUSH_ALLOWED_NETWORKS": "office"})
