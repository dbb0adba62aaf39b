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
    pace = Pacing(0.05)
    pace.begin_gathering()
    clock.wall += 0.1
    with pace.handling():
        clock.wall += 0.4
        clock.cpu += cpu
    assert [pace.begin_gathering(), pace.begin_gathering()] == [pytest.approx(gather), 0.05]


def test_batches_shrink_while_they_fail_and_then_grow_back():
    pace = Pacing(0.05)
    largest = pace.most_records
    pace.begin_gathering()
    for _ in range(20):
        with suppress(TimeoutError), pace.handling():
            raise TimeoutError
    assert pace.most_records == 100
    for _ in range(30):
        with pace.handling():
            pass
    assert pace.most_records == largest
