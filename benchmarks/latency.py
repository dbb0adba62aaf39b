"""The time to the 200, and from there to a tenant's subscriber, under a steady load."""

import multiprocessing
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from itertools import product
from statistics import median

import sendtrail
from benchmarks import report
from benchmarks.intake import Pipeline, UsualReceiver
from benchmarks.pipeline import USUAL_SHARE
from benchmarks.rig import account, fresh_rig
from benchmarks.workload import Workload

WORKLOADS = [Workload(), Workload(tenants=1)]
_LOAD = 0.8  # of the usual receiver's top rate
_WATCHED_TENANTS = 3  # Whatever their number, so that watching costs the same.


def run(options):
    for workload in options.workloads or WORKLOADS:
        with fresh_rig() as rig:
            usual, pipeline = UsualReceiver(rig, workload), Pipeline(rig, workload)
            pipeline.play_round(options.events // USUAL_SHARE)
            for _, connections in product(range(options.rounds), options.connections):
                usual.play_round(options.events // USUAL_SHARE // 2, connections)
            top, connections = max((median(rates), n) for n, rates in usual.rates.items())
            rate = _LOAD * top
            report.heading(
                f"Latency at {rate:,.0f} a second on {connections} connections: {workload}"
            )
            seconds, rounds = options.events / 20_000, defaultdict(list)
            for _ in range(options.rounds):
                rounds[f"{usual.name}, to the 200"].append(
                    _waits(usual.play_steadily(seconds, rate, connections))
                )
                with _subscribers(rig, workload) as arrivals:
                    times = pipeline.play_steadily(seconds, rate, connections)
                rounds[f"{pipeline.name}, to the 200"].append(_waits(times))
                rounds["from the 200 to the subscriber"].append(
                    [
                        at - times[event_id][1]
                        for event_id, at in arrivals.items()
                        if event_id in times
                    ]
                )
            for side in (usual, pipeline):
                side.account()
        for name, waits in rounds.items():
            for statistic in (median, report.p99):
                figures = [1000 * statistic(round_) for round_ in waits]
                report.figure(f"{name}, {statistic.__name__}", figures, "ms")
        p99s = (map(report.p99, rounds[f"{side.name}, to the 200"]) for side in (pipeline, usual))
        report.ratio("p99 to the 200, beside the usual receiver's", *p99s)


def _waits(times):
    return [answered - due for due, answered in times.values()]


@contextmanager
def _subscribers(rig, workload):
    """Yield a dict that ends up with the time at which each watched event reached its handler."""
    tenants = workload.tenant_names[:_WATCHED_TENANTS]
    topics = [rig.topics.of_tenant(tenant) for tenant in tenants]
    context = multiprocessing.get_context("spawn")  # A thread would hold up the load generator.
    ours, theirs = context.Pipe()
    watcher = context.Process(target=_watch, args=(rig.settings.kafka, topics, theirs), daemon=True)
    watcher.start()
    arrivals = {}

    def await_all():
        ours.send(routed := rig.count_routed(topics)["routed"])
        arrivals.update(ours.recv())
        account(routed, {"handled": len(arrivals)})

    try:
        await_all()
        yield arrivals
        await_all()
    finally:
        watcher.terminate()


def _watch(kafka, topics, pipe):
    arrivals = {}

    def subscribe(topic):
        sendtrail.subscribe(
            lambda event: arrivals.setdefault(event.event_id, time.monotonic()),
            topic=topic,
            kafka=kafka | {"group.id": f"watch-{time.monotonic_ns()}-{topic}"},
            on_failure="stop",
        )

    for topic in topics:
        threading.Thread(target=subscribe, args=[topic]).start()
    while True:
        expected, deadline = pipe.recv(), time.monotonic() + 60
        while len(arrivals) < expected and time.monotonic() < deadline:
            time.sleep(0.05)
        pipe.send(arrivals.copy())
