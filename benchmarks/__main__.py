"""Each interface beside its peer. See docs/performance.md."""

import argparse
import os
import platform

from benchmarks import (
    api,
    backlog,
    footprint,
    gateway,
    growth,
    latency,
    pipeline,
    push,
    sending,
    subscribing,
)
from benchmarks.workload import Workload

PARTS = {
    part.__name__.removeprefix("benchmarks."): part
    for part in (
        pipeline,
        gateway,
        latency,
        backlog,
        subscribing,
        push,
        sending,
        footprint,
        growth,
        api,
    )
}


def main():
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--events", type=int, default=150_000, help="sets the size of every round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--workloads", type=Workload.parse, nargs="+", metavar="TENANTS,BYTES,REPEATS"
    )
    parser.add_argument("--connections", type=int, nargs="+", default=[64, 256])
    parser.add_argument(
        "--stored",
        type=int,
        nargs="+",
        default=[1_000_000, 10_000_000],
        help="events in the archive. The part api takes the last",
    )
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for name in options.parts or PARTS:
        PARTS[name].run(options)


if __name__ == "__main__":
    main()
