"""The whole pipeline beside the usual receiver. See docs/performance.md."""

import argparse
import base64
import os
import platform
import secrets
import statistics
import tempfile
import time
from collections import Counter
from itertools import product

from benchmarks.contenders import Pipeline, UsualReceiver, cpu_seconds
from benchmarks.load import post_all
from benchmarks.workload import Workload
from sendtrail_local.stack import running_stack

WARM_UP_EVENTS = 20_000


def main():
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("--events", type=int, default=200_000, help="for each side in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tenants", type=int, nargs="+", default=[100])
    parser.add_argument("--body-bytes", type=int, nargs="+", default=[400, 2000])
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for tenants, body_bytes in product(options.tenants, options.body_bytes):
        print(f"\n{tenants} tenants, bodies of {body_bytes} bytes, {options.events} events a round")
        compare(Workload(tenants, body_bytes), options.events // 2 * 2, options.rounds)


def compare(workload, events, rounds):
    secret = "whsec_" + base64.b64encode(secrets.token_bytes(24)).decode()
    # Not the system's temporary folder, which may be in memory and so make every flush free.
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder:
        variables = {"RESEND_WEBHOOK_SECRET": secret, "SENDTRAIL_DATA_DIR": folder}
        with running_stack(variables, 0, assume_yes=False, on_step=lambda _: None) as stack:
            sides = [UsualReceiver(stack), Pipeline(stack)]
            warm_up = min(events, WARM_UP_EVENTS)
            for side in sides:
                measure(side, workload.requests(secret, warm_up))
            rates = {side: [] for side in sides}
            cpu = {side: Counter() for side in sides}
            for _, side in product(range(rounds), sides):
                requests = workload.requests(secret, events)
                with cpu_seconds(stack) as used:
                    rates[side].append(measure(side, requests))
                cpu[side].update(used)
            for side in sides:
                account_for(side, warm_up + rounds * events)
                report(side, rates[side], cpu[side], rounds * events)
    usual, pipeline = (statistics.median(rates[side]) for side in sides)
    print(f"  ratio of the medians: {pipeline / usual:.2f}")


def measure(side, requests):
    started = time.perf_counter()
    post_all(side.port, requests)
    side.finish()
    return len(requests) / (time.perf_counter() - started)


def account_for(side, posted):
    counts = side.count()
    if set(counts.values()) != {posted}:
        raise SystemExit(f"{side.name}: {posted} events were posted, but found {counts}")


def report(side, rates, cpu, events):
    each = ", ".join(f"{rate:.0f}" for rate in rates)
    print(f"  {side.name}: {statistics.median(rates):.0f} events a second ({each})")
    costs = [(name, seconds / events * 1e6) for name, seconds in cpu.most_common()]
    print("    CPU per event:", ", ".join(f"{name} {us:.0f} µs" for name, us in costs if us >= 0.5))


if __name__ == "__main__":
    main()
