"""Steady traffic with no faults, to see that no service's memory grows."""

import statistics
import time
from contextlib import closing

import psutil

from tests.chaos import checker
from tests.chaos.run import Verdict
from tests.chaos.traffic import Traffic

_MOST_GROWTH = 0.05


def soak(rig, *, seed, seconds, rate):
    """Compare the last quarter with the second. The first is for buffers to fill."""
    samples, deadline = [], time.monotonic() + seconds
    with closing(Traffic(rig, seed, rate)) as traffic:
        while time.monotonic() < deadline:
            samples.append({name: _megabytes(rig, name) for name in rig.replicas})
            traffic.check()
            time.sleep(5)
        traffic.finish()
    quarter, grown = len(samples) // 4, []
    print(f"{'MB, by quarter':16}")
    for name in sorted(rig.replicas):
        parts = (samples[n * quarter : (n + 1) * quarter] for n in range(4))
        medians = [statistics.median(sample[name] for sample in part) for part in parts]
        print(f"{name:16}", *(f"{median:7.1f}" for median in medians))
        if medians[3] > medians[1] * (1 + _MOST_GROWTH):
            grown.append(name)
    checker.await_rest(rig)
    found = checker.violations(rig, traffic.ledger) | ({"memory grew": grown} if grown else {})
    return Verdict(traffic.ledger, [], found)


def _megabytes(rig, name):
    """Count only its own pages. The system drops shared ones at will, which could hide a leak."""
    process = psutil.Process(rig.deployment.process(name).pid)
    return sum(each.memory_full_info().uss for each in [process, *process.children()]) / 1e6
