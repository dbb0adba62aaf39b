"""The whole pipeline beside the usual receiver. See docs/performance.md."""

import argparse
import base64
import os
import platform
import secrets
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from itertools import product

from benchmarks.contenders import Pipeline, UsualReceiver, cpu_seconds
from benchmarks.delay import EVENTS_PER_SECOND, measure_delay
from benchmarks.load import post_all
from benchmarks.workload import Workload
from sendtrail_local.stack import running_stack

WARM_UP_EVENTS = 10_000


def main():
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument(
        "--events", type=int, default=150_000, help="in each of the pipeline's rounds"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tenants", type=int, nargs="+", default=[100])
    parser.add_argument("--body-bytes", type=int, nargs="+", default=[400, 2000])
    parser.add_argument("--connections", type=int, nargs="+", default=[64, 128, 256])
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for tenants, body_bytes in product(options.tenants, options.body_bytes):
        print(f"\n{tenants} tenants, bodies of {body_bytes} bytes, {options.events} events a round")
        compare(Workload(tenants, body_bytes), options)


def compare(workload, options):
    secret = "whsec_" + base64.b64encode(secrets.token_bytes(24)).decode()
    # Not the system's temporary folder, which may be in memory and so make every flush free.
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder:
        variables = {"RESEND_WEBHOOK_SECRET": secret, "SENDTRAIL_DATA_DIR": folder}
        with running_stack(variables, 0, assume_yes=False, on_step=lambda _: None) as stack:
            usual, pipeline = (
                Side(contender(stack), stack, workload) for contender in (UsualReceiver, Pipeline)
            )
            for _, connections in product(range(options.rounds), options.connections):
                with pipeline.contender.set_aside():
                    # Half as many take it about as long, and a smaller table is to its advantage.
                    usual.play_round(options.events // 2, connections)
                pipeline.play_round(options.events, connections)
            median, p99 = pipeline.delay(min(options.events, 15 * EVENTS_PER_SECOND))
            for side in (usual, pipeline):
                side.account_for_every_event()
                side.report()
    for connections in options.connections:
        ratio = pipeline.median(connections) / usual.median(connections)
        print(f"  ratio at {connections} connections: {ratio:.2f}")
    usual_best, best = (max(map(side.median, options.connections)) for side in (usual, pipeline))
    print(f"  ratio with each side at its best: {best / usual_best:.2f}")
    print(f"  delay at {EVENTS_PER_SECOND} a second: median {median:.3f} s, p99 {p99:.3f} s")


class Side:
    def __init__(self, contender, stack, workload):
        self.contender = contender
        self._stack = stack
        self._workload = workload
        self._posted = 0
        self._rates = defaultdict(list)
        self._cpu_per_event = defaultdict(Counter)

    def play_round(self, events, connections):
        warm_up, requests = (self._requests(n) for n in (min(events, WARM_UP_EVENTS), events))
        self._play(warm_up, connections)
        with cpu_seconds(self._stack) as used:
            started = time.perf_counter()
            self._play(requests, connections)
            self._rates[connections].append(len(requests) / (time.perf_counter() - started))
        self._cpu_per_event[connections].update({n: s / len(requests) for n, s in used.items()})

    def delay(self, events):
        requests = self._requests(events)
        self._posted += len(requests)
        return measure_delay(self.contender, self._stack.settings, requests)

    def median(self, connections):
        return statistics.median(self._rates[connections])

    def account_for_every_event(self):
        counts = self.contender.count()
        if set(counts.values()) != {self._posted}:
            raise SystemExit(f"{self.contender.name}: posted {self._posted}, but found {counts}")

    def report(self):
        for connections, rates in self._rates.items():
            print(
                f"  {self.contender.name}, {connections} connections: "
                f"{self.median(connections):.0f} events a second "
                f"({', '.join(f'{rate:.0f}' for rate in rates)})"
            )
            costs = (
                f"{name} {microseconds}"
                for name, seconds in self._cpu_per_event[connections].most_common()
                if (microseconds := round(seconds / len(rates) * 1e6))
            )
            print(f"    µs of CPU per event: {', '.join(costs)}")

    def _requests(self, events):
        return self._workload.requests(self._stack.settings.signing_secrets()[0], events)

    def _play(self, requests, connections):
        post_all(self.contender.port, requests, connections)
        self.contender.finish()
        self._posted += len(requests)


if __name__ == "__main__":
    main()
