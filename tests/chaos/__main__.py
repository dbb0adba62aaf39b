"""`make chaos` and `make soak`."""

import argparse
import shutil
import signal
import statistics
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.chaos.rig import Rig
from tests.chaos.run import run, shuffled
from tests.chaos.servers import Servers
from tests.chaos.soak import soak
from tests.support.deployment import ignore_own_settings


def parse_options():
    parser = argparse.ArgumentParser(
        description="Break a cluster under load, and check the ledger."
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--events", type=int, default=500_000, help="at least this many")
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--rate", type=float, default=500, help="events a second")
    parser.add_argument("--only", action="append", metavar="FAULT", help="these, in this order")
    parser.add_argument("--soak", type=float, metavar="MINUTES", help="no faults; watch the memory")
    return parser.parse_args()


def carry_out(options, folder):
    with (
        closing(Servers(folder / "servers", options.seed)) as servers,
        closing(Rig(servers.start_all(), folder / "services")) as rig,
    ):
        rig.set_up()
        if options.soak:
            return soak(rig, seed=options.seed, seconds=options.soak * 60, rate=options.rate)
        choose = (lambda *_: options.only) if options.only else shuffled(options.faults)
        return run(rig, choose, seed=options.seed, events=options.events, rate=options.rate)


def report(verdict):
    ledger = verdict.ledger
    print(
        f"{len(ledger.events):,} events and {ledger.repeats:,} repeats, {len(ledger.gaps):,} gaps."
    )
    print(f"{len(ledger.accepted):,} keys accepted; {len(ledger.written_off):,} met a restore.")
    if stalls := verdict.router_stalls:
        median, longest = statistics.median(stalls), max(stalls)
        print(f"After a killed router, events flowed in {median:.0f} s, at most {longest:.0f} s.")
    for breach, examples in verdict.violations.items():
        print(f"FAILED, {breach}: {len(examples)}, such as {examples[:5]}")


def main():
    options = parse_options()
    ignore_own_settings()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="sendtrail-chaos-"))
    print(f"Seed {options.seed}. Unless the run passes, its logs and data stay in {folder}.")
    report(verdict := carry_out(options, folder))
    if verdict.violations:
        sys.exit(1)
    shutil.rmtree(folder)
    print("Passed.")


if __name__ == "__main__":
    main()
