"""Lower bounds on time only, which a slow machine cannot break."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from sendtrail.infra.database import connect
from sendtrail.resend.client import Resend
from sendtrail.resend.rate_limiter import RateLimiter, background_limiter
from sendtrail.resend.webhooks import list_webhooks


def test_replicas_together_keep_to_the_share(deployment, resend):
    deployment.configure(SENDTRAIL_RESEND_RATE="100", SENDTRAIL_RECONCILE_SHARE="20%")

    def call_ten_times(_):
        with (
            connect(deployment.settings) as db,
            closing(
                Resend(deployment.settings, background_limiter(db, deployment.settings))
            ) as client,
        ):
            for _ in range(10):
                list_webhooks(client)

    started = time.monotonic()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(call_ten_times, range(3)))
    assert time.monotonic() - started >= 29 / 20
    assert resend.requests["GET /webhooks"] == 30


def test_a_429_is_waited_out(deployment, resend):
    resend.switch(rate_limit=1)
    with closing(Resend(deployment.settings, RateLimiter(1000))) as client:
        while not resend.gate.rate_limited:
            assert list_webhooks(client)
    assert resend.gate.rate_limited == 1


class WaitedError(Exception):
    pass


@pytest.mark.parametrize(
    ("status", "remaining", "retry_after", "waits"),
    [(200, 7, "", False), (200, 2, "", True), (429, 0, "30", True), (429, "?", "soon", True)],
)
def test_it_stands_back_when_sends_use_up_the_second(status, remaining, retry_after, waits):
    def sleep(_):
        raise WaitedError

    limiter = RateLimiter(3, sleep)
    headers = {"ratelimit-limit": "10", "ratelimit-remaining": str(remaining)}
    limiter.heed(status, headers | {"ratelimit-reset": "30", "retry-after": retry_after})
    try:
        limiter.wait_for_turn()
    except WaitedError:
        assert waits
    else:
        assert not waits
