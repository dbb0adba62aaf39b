"""The HTTP client, against servers on loopback and with a resolver of the test's own."""

import asyncio
import ssl
import subprocess
from contextlib import closing
from ipaddress import ip_network

import pytest
import uvloop
from yarl import URL

from sendtrail_pusher.client import MOST_BODY_BYTES, Answer, Connection, Network
from tests.services.pusher.receiver import Receiver

REQUEST = b"POST / HTTP/1.1\r\nHost: hooks.test\r\nContent-Length: 0\r\n\r\n"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
LOOPBACK = [ip_network("127.0.0.1/32")]


def post(url, allowed=LOOPBACK):
    async def run():
        network = Network(allowed, lambda _: ["127.0.0.1"])
        with closing(Connection(network, URL(url))) as connection:
            return await connection.post(REQUEST)

    return uvloop.run(run())


def converse(replies, *, requests=1, allowed=LOOPBACK, resolver=None, scheme="http", timeout=15):
    """Return the answers and the number of connections. A reply of None closes its connection."""
    replies, connections = list(replies), []

    async def serve(reader, writer):
        connections.append(writer)
        with closing(writer):
            while await reader.read(1000) and (reply := replies.pop(0)) is not None:
                writer.write(reply)

    async def run():
        with closing(await asyncio.start_server(serve, "127.0.0.1")) as server:
            url = URL(f"{scheme}://hooks.test:{server.sockets[0].getsockname()[1]}")
            network = Network(allowed, resolver or (lambda _: ["127.0.0.1"]))
            with closing(Connection(network, url)) as connection:
                return [await connection.post(REQUEST, timeout) for _ in range(requests)]

    return uvloop.run(run()), len(connections)


def test_a_name_that_resolves_to_no_public_address_gets_no_connection():
    refused = Answer(None, error="The host has no public address.")
    assert converse([OK], allowed=[], scheme="https") == ([refused], 0)


def test_each_connection_resolves_the_name_once_and_judges_it_anew():
    # What is allowed changes between the two, so that both can be the test's own server.
    allowed, found = list(LOOPBACK), []

    def resolver(host):
        if found:
            allowed.clear()
        found.append(host)
        return ["127.0.0.1"]

    closes = OK.replace(b"OK\r\n", b"OK\r\nConnection: close\r\n")
    answers, connections = converse([closes, OK], requests=2, allowed=allowed, resolver=resolver)
    assert ([answer.status for answer in answers], connections) == ([200, None], 1)
    assert found == ["hooks.test"] * 2


def test_a_name_that_does_not_resolve_is_said_so():
    def resolver(_):
        raise OSError

    assert converse([], resolver=resolver)[0][0].error == "The host's name does not resolve."


def test_a_connection_is_kept_and_one_that_the_server_closed_is_no_failure():
    assert converse([OK, OK, None, OK], requests=3) == ([Answer(200, b"ok")] * 3, 2)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (b"HTTP/1.1 302 Found\r\nLocation: /next\r\nContent-Length: 0\r\n\r\n", Answer(302)),
        (b"HTTP/1.1 100 Continue\r\n\r\n" + OK, Answer(200, b"ok")),
        (b"HTTP/1.1 204 No Content\r\nretry-after: 7\r\n\r\n", Answer(204, b"", "7")),
        (
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n",
            Answer(200, b"ok"),
        ),
        (b"HTTP/1.1 200 OK\r\n\r\n" + b"x" * 10**6, Answer(200, b"x" * MOST_BODY_BYTES)),
        (
            b"HTTP/1.1 200 OK\r\nA: " + b"x" * 10**6,
            Answer(None, error="The answer's headers are too long."),
        ),
        (b"220 mail ready\r\n", Answer(None, error="The answer is not valid HTTP.")),
        (None, Answer(None, error="The connection was closed before an answer came.")),
    ],
    ids=["redirect", "interim", "empty", "chunked", "endless", "headers", "other", "closed"],
)
def test_any_reply_gives_one_bounded_answer(reply, expected):
    assert converse([reply]) == ([expected], 1)


def test_a_server_that_says_nothing_times_out():
    assert converse([b""], timeout=0.05)[0] == [Answer(None, error="No answer came within 0.05 s.")]


@pytest.mark.slow
def test_the_certificate_must_be_trusted_and_have_the_hosts_name(tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = (
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=t -addext subjectAltName=DNS:hooks.test"
    )
    subprocess.run([*make.split(), "-out", certificate, "-keyout", key], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with closing(Receiver(tls=tls)) as receiver:
        assert "self-signed" in post(f"https://hooks.test:{receiver.port}").error
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert "mismatch" in post(f"https://other.test:{receiver.port}").error
        assert post(f"https://hooks.test:{receiver.port}").status == 200
        assert len(receiver.requests) == 1
