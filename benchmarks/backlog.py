"""Each consumer by itself on a backlog, and the two commands that read the archive."""

import json
import subprocess
import time
from collections import defaultdict
from datetime import UTC, datetime
from functools import partial

from benchmarks import report
from benchmarks.peers.starting import QuixRouter
from benchmarks.rig import COMMAND, account, fresh_rig
from benchmarks.workload import Workload, count_distinct
from sendtrail.database import transaction
from sendtrail_ops.services import CONSUMERS, PIPELINE

WORKLOADS = [
    Workload(),
    Workload(tenants=1, body_bytes=2000, repeats=0.3),
    Workload(tenants=1000),
    Workload(body_bytes=100_000),
]
_QUIX, _COPY, _REPLAYING = "Quix Streams", "bare COPY", "router on the replay"
_COMPARED = [
    ("router", _QUIX),
    ("archiver", _COPY),
    ("gap-monitor", "archiver"),
    ("events export", "router"),
    ("replay", "router"),
    (_REPLAYING, "router"),
]


def run(options):
    for workload in options.workloads or WORKLOADS:
        report.heading(f"Draining a backlog: {workload}")
        with fresh_rig() as rig:
            backlog = Backlog(rig, workload)
            backlog.drain_with_each(options.events // 15)  # makes the topics, and warms the broker
            rounds = [backlog.drain_with_each(options.events) for _ in range(options.rounds)]
            backlog.account()
            for rates in rounds:
                rates |= backlog.read_archive()
        rates = {name: [rates[name] for rates in rounds] for name in rounds[0]}
        for name, figures in rates.items():
            report.figure(name, figures)
            if name in PIPELINE:
                report.costs(backlog.costs[name][1:])
        for ours, theirs in _COMPARED:
            report.ratio(f"{ours} beside {theirs}", rates[ours], rates[theirs])


class Backlog:
    def __init__(self, rig, workload):
        self._rig, self._workload = rig, workload
        self._quix = QuixRouter(rig, workload.tenant_names)
        self._events = 0
        self.costs = defaultdict(list)
        rig.stop(*CONSUMERS)
        rig.db.execute("""
            CREATE TABLE twin (LIKE sendtrail.archive INCLUDING ALL)
            WITH (toast_tuple_target = 8160)
        """)

    def drain_with_each(self, count):
        rig, webhooks = self._rig, self._workload.webhooks(count)
        since, distinct = datetime.now(UTC), count_distinct(webhooks)
        self._events += distinct
        rig.put_on_raw_topic(webhooks)
        rates = {}
        for name in PIPELINE:
            rig.start(name)
            _, cost = rig.time(partial(rig.catch_up, [name]), len(webhooks))
            rates[name] = len(webhooks) / self._seconds_read(name, rig.topics.raw)
            self.costs[name].append(cost)
            rig.stop(name)
        rates[_QUIX] = len(webhooks) / self._quix.drain(distinct)
        rates[_COPY] = len(webhooks) / self._copy_to_twin(since)
        return rates

    def account(self):
        rig = self._rig
        [[copied]] = rig.db.execute("SELECT count(*) FROM twin")
        account(self._events, rig.count_stored() | rig.count_routed() | {"copied": copied})
        account(self._events, rig.count_routed(self._quix.topics))
        rig.start("archiver")

    def read_archive(self):
        """Each command is timed from its start, over the whole archive."""
        rig, started = self._rig, time.monotonic()
        with self._command("events", "export") as export:
            chunks = iter(partial(export.stdout.read, 2**20), b"")
            account(self._events, {"exported": sum(chunk.count(b"\n") for chunk in chunks)})
        rates = {"events export": self._events / (time.monotonic() - started)}
        before, started = self._count_replayed(), time.monotonic()
        with self._command("replay", "--yes") as replay:
            replay.communicate()
        rates["replay"] = self._events / (time.monotonic() - started)
        rig.start("router")
        rig.catch_up(["router-replay"], rig.topics.replay)
        rates[_REPLAYING] = self._events / self._seconds_read("router", rig.topics.replay)
        rig.stop("router")
        account(self._events, {"replayed": self._count_replayed() - before})
        return rates

    def _seconds_read(self, name, topic):
        lines = (self._rig.supervisor.logs / f"{name}.log").read_text().splitlines()
        began = max(
            datetime.fromisoformat(entry["time"])
            for entry in map(json.loads, lines)
            if (entry["event"], entry.get("topic")) == ("reading", topic)
        )
        return (datetime.now(UTC) - began).total_seconds()

    def _count_replayed(self):
        return self._rig.count_routed()["routed"] - self._events

    def _command(self, *arguments):
        return subprocess.Popen(
            [*COMMAND, *arguments],
            env=self._rig.command_environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    def _copy_to_twin(self, since):
        """Return how long Postgres takes over the archiver's new rows, when they are ready-made."""
        db = self._rig.db
        query = "SELECT * FROM sendtrail.archive WHERE received_at >= %s ORDER BY ctid"
        with db.cursor().copy(f"COPY ({query}) TO STDOUT (FORMAT binary)", [since]) as copy:
            rows = b"".join(copy)
        started = time.monotonic()
        with transaction(db), db.cursor().copy("COPY twin FROM STDIN (FORMAT binary)") as copy:
            copy.write(rows)
        return time.monotonic() - started
