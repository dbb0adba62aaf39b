"""What an idle stack costs, memory under a large backlog, and the time that `--help` takes."""

import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import report
from benchmarks.load import post_all
from benchmarks.rig import COMMAND, THIS_PROCESS, account, fresh_rig
from benchmarks.workload import Workload, signed_requests
from sendtrail.domain.health.services import CONSUMERS, SERVICES

_BACKLOG = [*[Workload()] * 6, Workload(body_bytes=2000), Workload(body_bytes=100_000)]
_REPLAYED = 200_000
_STARTS = 15
_IDLERS = {
    "the services and their supervisor": [*SERVICES, THIS_PROCESS],
    "Kafka": ["kafka"],
    "Postgres": ["postgres"],
}


def run(options):
    report.heading("Starting")
    sendtrail = Path(sys.executable).with_name("sendtrail")
    python, ours = _time_starts(sys.executable, "-c", ""), _time_starts(sendtrail, "--help")
    print(f"  sendtrail --help: {ours:.0f} ms, and Python alone {python:.0f} ms")
    with fresh_rig() as rig:
        report.heading("An idle stack")
        seconds = options.events // 10_000 + 1
        idle = partial(_supervise, rig, seconds)
        rounds = [rig.time(idle, seconds)[1] for _ in range(options.rounds)]
        for title, names in _IDLERS.items():
            shares = [100 * sum(cpu[name] for name in names) for cpu in rounds]
            report.figure(title, shares, "% of a core")
        _watch_memory(rig, options.events)


def _supervise(rig, seconds):
    for _ in range(4 * seconds):  # as often as `up` does
        rig.supervisor.tend()
        time.sleep(0.25)


def _time_starts(*command):
    def time_one():
        started = time.monotonic()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return 1000 * (time.monotonic() - started)

    return median(time_one() for _ in range(_STARTS))


def _watch_memory(rig, events):
    rig.stop(*CONSUMERS)
    posted = 0
    for workload in _BACKLOG:
        rig.put_on_raw_topic(webhooks := workload.webhooks(events))
        posted += len(webhooks)
    small = signed_requests(rig.secret, Workload().webhooks(events // 3))
    large = signed_requests(rig.secret, Workload(body_bytes=100_000).webhooks(events))

    def take_in(requests):
        post_all(rig.ports.gateway, requests)
        rig.catch_up()

    def drain():
        rig.start(*CONSUMERS)
        take_in(small)

    def replay():
        last = "SELECT received_at FROM sendtrail.events ORDER BY 1 DESC LIMIT %s"
        [[since]] = rig.db.execute(f"SELECT min(received_at) FROM ({last}) AS last", [_REPLAYED])
        command = [*COMMAND, "replay", "--yes", "--since", since.isoformat()]
        subprocess.run(command, env=rig.command_environment, check=True, capture_output=True)
        rig.catch_up(["router-replay"], rig.topics.replay)

    report.heading("Most resident memory, in MB")
    print(f"  while a backlog of {posted:,} drains: {_peaks_during(rig, drain)}")
    print(f"  taking in 100 KB bodies: {_peaks_during(rig, partial(take_in, large))}")
    account(posted + len(small) + len(large), rig.count_stored() | rig.count_routed())
    print(f"  in a replay of its end: {_peaks_during(rig, replay)}")


def _peaks_during(rig, work):
    peaks, done = Counter(), threading.Event()

    def sample():
        while not done.wait(0.05):
            for name, process in rig.processes().items():
                if name in SERVICES:
                    peaks[name] = max(peaks[name], _megabytes(process))

    with ThreadPoolExecutor() as pool:
        sampling = pool.submit(sample)
        try:
            work()
        finally:
            done.set()
        sampling.result()
    return ", ".join(f"{name} {peak:.0f}" for name, peak in peaks.most_common())


def _megabytes(leader):
    """The libraries that a service's processes share are counted once."""
    uses = [process.memory_info() for process in (leader, *leader.children())]
    shared = [getattr(use, "shared", 0) for use in uses]
    return (sum(use.rss for use in uses) - sum(shared) + max(shared)) / 1e6
