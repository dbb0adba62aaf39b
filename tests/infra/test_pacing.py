from contextlib import suppress
from types import SimpleNamespace

import pytest

from sendtrail.infra.consuming import pacing
from sendtrail.infra.consuming.pacing import Pacing


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(wall=0.0, cpu=0.0)
    fake = SimpleNamespace(monotonic=lambda: clock.wall, thread_time=lambda: clock.cpu)
    monkeypatch.setattr(pacing, "time", fake)
    return clock


@pytest.mark.parametrize(("cpu", "gather"), [(0.01, 0.05), (0.075, 0.4), (0.4, 1.0)])
def test_only_a_busy_loop_gathers_for_long_and_only_once(clock, cpu, gather):
    limiter = Pacing(0.05)
    limiter.begin_gathering()
    clock.wall += 0.1
    with limiter.handling():
        clock.wall += 0.4
        clock.cpu += cpu
    assert [limiter.begin_gathering(), limiter.begin_gathering()] == [pytest.approx(gather), 0.05]


def test_batches_shrink_while_they_fail_and_then_grow_back():
    limiter = Pacing(0.05)
    largest = limiter.most_records
    limiter.begin_gathering()
    for _ in range(20):
        with suppress(TimeoutError), limiter.handling():
            raise TimeoutError
    assert limiter.most_records == 100
    for _ in range(30):
        with limiter.handling():
            pass
    assert limiter.most_records == largest
