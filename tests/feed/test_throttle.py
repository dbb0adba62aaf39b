from types import SimpleNamespace

import pytest

from sendtrail.api import throttle
from sendtrail.domain.sending import metrics


@pytest.mark.parametrize(
    ("sends", "limit", "pause"), [(0, 10_000, 0), (100, 1000, 0.01), (5000, 1000, 0.19)]
)
def test_backlogs_give_way_to_sends_and_small_pages_do_not(monkeypatch, sends, limit, pause):
    monkeypatch.setattr(throttle, "time", clock := SimpleNamespace(monotonic=lambda: 0))
    feeds = throttle.Throttle()
    metrics.REQUESTS["queued"].inc(sends)
    clock.monotonic = lambda: 1
    assert feeds.shorten(10_000) == limit
    assert feeds.pause_after(0.01) == pytest.approx(pause)
    assert feeds.pause_after(0.01) == pytest.approx(2 * pause)  # Two readers share the time.
    assert feeds.pause_after(0.001) == 0
