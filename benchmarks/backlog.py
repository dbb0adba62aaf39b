"""Each consumer by itself on a backlog, and the two commands that read the archive."""

import json
import os
import subprocess
import time
from datetime import UTC, datetime
from functools import partial

from benchmarks import report
from benchmarks.peers.starting import QuixRouter
from benchmarks.rig import COMMAND, account, fresh_rig
from benchmarks.workload import Workload, count_distinct
from sendtrail.domain.health.services import CONSUMERS, PIPELINE
from sendtrail.infra.database import transaction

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
        for ours, theirs in _COMPARED:
            report.ratio(f"{ours} beside {theirs}", rates[ours], rates[theirs])


class Backlog:
    def __init__(self, rig, workload):
        self._rig, self._workload = rig, workload
        self._quix = QuixRouter(rig, workload.tenant_names)
        self._events = 0
        rig.stop(*CONSUMERS)
        rig.db.execute("""
            CREATE TABLE twin (LIKE sendtrail.archive INCLUDING ALL)
            WITH (toast_tuple_target = 8160)
        """)

    def drain_with_each(self, count):
        rig, webhooks = self._rig, self._workload.webhooks(count)
        since = datetime.now(UTC)
        self._events += count_distinct(webhooks)
        rig.put_on_raw_topic(webhooks)
        rates = {}
        for name in PIPELINE:
            rates[name] = len(webhooks) / self._drain(name, name, rig.topics.raw)
        rates[_QUIX] = len(webhooks) / self._quix.drain(len(webhooks))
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
        rates[_REPLAYING] = self._events / self._drain("router", "router-replay", rig.topics.replay)
        account(self._events, {"replayed": self._count_replayed() - before})
        return rates

    def _drain(self, service, consumer, topic):
        """Return the seconds from when it first reads until it has handled all."""
        rig = self._rig
        with (rig.supervisor.logs / f"{service}.log").open() as log:
            log.seek(0, os.SEEK_END)
            rig.start(service)
            rig.catch_up([consumer], topic)
            ended = datetime.now(UTC)
            rig.stop(service)
            began = next(
                datetime.fromisoformat(entry["time"])
                for entry in map(json.loads, log)
                if (entry["event"], entry.get("topic")) == ("reading", topic)
            )
        return (ended - began).total_seconds()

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
