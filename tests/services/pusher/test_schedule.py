"""Retries, probes and signatures, on a clock that the test moves."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from sendtrail.domain.push.model import Delivery, Endpoint, Health
from sendtrail.domain.push.signing import Signer, new_secret
from sendtrail_pusher import breaker
from sendtrail_pusher.breaker import CircuitBreaker
from sendtrail_pusher.client import TIMEOUT_SECONDS, Answer

NOW = datetime(2027, 1, 1, tzinfo=UTC)
SECOND = timedelta(seconds=1)


def fail(circuit, now, status, origin="topic"):
    circuit.note_failure(now, Delivery("msg_1", "a.b", NOW, b"{}", origin), Answer(status), "No.")


def test_retries_spread_out_with_jitter_over_three_days():
    times = [NOW]
    while times[-1] - NOW < breaker.RETRY_FOR:
        times.append(breaker.next_retry(NOW, times[-1]))
    assert 4 * SECOND <= times[1] - NOW <= 6 * SECOND
    assert 20 <= len(times) <= 35
    assert len({breaker.next_retry(NOW, NOW) for _ in range(5)}) > 1


def test_an_endpoint_that_hangs_for_an_hour_gets_only_probes_and_one_in_each_minute():
    circuit, now, tried = CircuitBreaker(Health()), NOW, []
    while now - NOW < timedelta(hours=1):
        if circuit.admits(now, 0, retry=False):
            tried.append(now)
            fail(circuit, now := now + TIMEOUT_SECONDS * SECOND, None)
        now += SECOND
    assert 60 <= len(tried) <= 100
    assert max(later - earlier for earlier, later in pairwise(tried)) < 60 * SECOND
    assert circuit.note_success(now) == NOW + TIMEOUT_SECONDS * SECOND
    assert circuit.admits(now, 5, retry=False)


def test_retries_that_keep_failing_stop_no_new_event():
    circuit = CircuitBreaker(Health())
    for _ in range(50):
        fail(circuit, NOW, 500, "queue")
    assert not circuit.admits(NOW, 0, retry=True)
    assert circuit.admits(NOW, 0, retry=False)


def test_one_failure_after_quiet_weeks_does_not_disable_an_endpoint():
    circuit, day = CircuitBreaker(Health(failing_since=NOW)), timedelta(days=1)
    fail(circuit, later := NOW + 30 * day, 503)
    assert not circuit.should_disable(later, later)
    assert circuit.should_disable(later + day, later)
    for _ in range(4):
        fail(circuit, later, 503)
    assert circuit.should_disable(later, later)
    assert not circuit.should_disable(NOW + 4 * day, NOW)


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("120", 120),
        ("Fri, 01 Jan 2027 00:01:00 GMT", 60),
        ("Fri, 01 Jan 2027 23:02:00 +2300", 120),
        ("Fri, 01 Jan 1999 00:00:00 GMT", 0),
        ("9" * 90, 86_400),
        *((text, None) for text in (None, "", "-1", "soon", "1.5")),
    ],
)
def test_retry_after_is_read_as_seconds_or_a_date(header, seconds):
    expected = None if seconds is None else NOW + seconds * SECOND
    assert str(breaker.read_retry_after(header, NOW)) == str(expected)  # in UTC too


def test_the_old_secret_signs_until_its_day_is_over():
    fields = {"id": "ep_1", "tenant": "acme", "route": None, "url": "https://hooks.example.com"}
    secrets = {"secret": new_secret(), "old_secret": new_secret(), "old_secret_until": NOW}
    signer = Signer(Endpoint(**fields, **secrets, starts_at=NOW, created_at=NOW))
    end = int(NOW.timestamp())
    assert [len(signer.sign(b"msg_1", at, b"{}").split()) for at in (end - 1, end)] == [2, 1]
