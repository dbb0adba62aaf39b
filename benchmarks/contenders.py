"""The two things compared. Both write to the same Postgres, with its default durability."""

import os
import signal
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks import usual_receiver
from sendtrail.cluster import Cluster
from sendtrail.consuming.positions import read_progress
from sendtrail.database import connect
from sendtrail.scanning import scan
from sendtrail.topics import Topics
from sendtrail_local.ports import choose_ports
from sendtrail_local.process import Program
from sendtrail_local.supervisor import read_roster
from sendtrail_ops.services import CONSUMERS


class Pipeline:
    name = "Sendtrail"

    def __init__(self, stack):
        self._stack = stack
        self._settings = stack.settings
        self._topics = Topics(stack.settings)
        self._cluster = Cluster(stack.settings)
        self._db = connect(stack.settings)
        self.port = stack.ports.gateway

    def finish(self):
        """Return once every acknowledged event is archived, routed and joined."""
        topic = self._cluster.state_of(self._topics.raw)
        deadline = time.monotonic() + 300
        for name in CONSUMERS:
            while any(read_progress(self._db, name, topic.id).lags(topic).values()):
                if time.monotonic() > deadline:
                    raise RuntimeError(f"The {name} did not catch up.")
                time.sleep(0.02)

    @contextmanager
    def set_aside(self):
        """Freeze the consumers, so that even their idling costs the other side nothing."""
        consumers = [process for process in _records(self._stack) if process.name in CONSUMERS]
        for consumer in consumers:
            os.kill(consumer.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            for consumer in consumers:
                os.kill(consumer.pid, signal.SIGCONT)

    def count(self):
        [[archived, joined]] = self._db.execute("""
            SELECT (SELECT count(*) FROM sendtrail.events),
                   (SELECT count(sent_at) + count(ended_at) FROM sendtrail.deliveries)
        """)
        routed = self._routed_ids()
        return {
            "archived": archived,
            "joined": joined,
            "routed": len(routed),
            "distinct routed": len(set(routed)),
        }

    def _routed_ids(self):
        topics = filter(self._topics.is_tenants, self._cluster.partition_counts())
        records = scan(self._settings, self._cluster.beginnings(topics))
        return [dict(record.headers())["ce_id"] for record in records]


class UsualReceiver:
    name = "usual receiver"

    def __init__(self, stack):
        self._db = connect(stack.settings)
        self._db.execute(usual_receiver.TABLE)
        self.port = choose_ports(0).gateway
        environment = os.environ | {
            "DATABASE_URL": stack.settings.database_url.get_secret_value(),
            "RESEND_WEBHOOK_SECRET": stack.settings.signing_secrets()[0],
        }
        arguments = [
            *(sys.executable, "-m", "uvicorn", "--factory", "benchmarks.usual_receiver:create_app"),
            *("--port", str(self.port), "--workers", "2", "--no-access-log"),
            *("--loop", "uvloop", "--http", "httptools"),
        ]
        root = Path(__file__).parents[1]
        stack.supervisor.start(Program(self.name, arguments, environment, folder=root))
        log = stack.supervisor.logs / f"{self.name}.log"
        stack.supervisor.wait_until(self.name, lambda: log.read_text().count("complete") == 2)

    def finish(self):
        """It stores before it answers, so nothing is left to wait for."""

    def count(self):
        [[stored]] = self._db.execute("SELECT count(*) FROM usual_events")
        return {"stored": stored}


@contextmanager
def cpu_seconds(stack):
    """Yield a dict that ends up with the CPU time of each of the stack's programs, and our own."""
    used = {}
    before = _cpu_so_far(stack)
    yield used
    used |= {name: seconds - before[name] for name, seconds in _cpu_so_far(stack).items()}


def _records(stack):
    return read_roster(stack.supervisor.logs.parent).processes


def _cpu_so_far(stack):
    totals = {"load generator": time.process_time()}
    for record in _records(stack):
        leader = psutil.Process(record.pid)
        totals[record.name] = 0
        for process in (leader, *leader.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                totals[record.name] += sum(process.cpu_times()[:4])
    return totals
