"""A fresh stack, as `up` starts it, with the means to hold, time and check its services."""

import base64
import os
import secrets
import signal
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from itertools import islice

import psutil

from sendtrail.domain.health.services import CONSUMERS
from sendtrail.infra.consuming.positions import read_progress
from sendtrail.infra.database import connect
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.kafka.publisher import Publisher
from sendtrail.infra.kafka.raw import raw_headers, time_of_receipt
from sendtrail.infra.kafka.scanning import scan
from sendtrail.infra.kafka.topics import Topics
from sendtrail.local import probes
from sendtrail.local.process import Program
from sendtrail.local.stack import running_stack
from sendtrail.local.supervisor import read_roster

COMMAND = (sys.executable, "-m", "sendtrail")
THIS_PROCESS = "load generator"
_GATEWAYS_GROUP = 100  # about as many as it hands to Kafka at once, when busy
_CATCH_UP_SECONDS = 600


@contextmanager
def fresh_rig(*, sandbox=False):
    secret = "whsec_" + base64.b64encode(secrets.token_bytes(24)).decode()
    # Not the system's temporary folder, which may be in memory and so make every flush free.
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder:
        variables = {"SENDTRAIL_DATA_DIR": folder} | (
            {} if sandbox else {"RESEND_WEBHOOK_SECRET": secret}
        )
        with (
            running_stack(variables, 0, assume_yes=False, on_step=lambda _: None) as stack,
            closing(connect(stack.settings)) as db,
        ):
            yield Rig(stack, db)


class Rig:
    def __init__(self, stack, db):
        self.settings, self.supervisor, self.ports = stack.settings, stack.supervisor, stack.ports
        self.db = db
        self.secret = self.settings.signing_secrets()[0]
        self.topics, self.cluster = Topics(self.settings), Cluster(self.settings)
        self.command_environment = {"SENDTRAIL_DATA_DIR": str(self.settings.data_dir)}
        self._stopped = {}

    def processes(self):
        roster = read_roster(self.supervisor.logs.parent)
        return {record.name: psutil.Process(record.pid) for record in roster.processes}

    def stop(self, *names):
        for name, process in self.processes().items():
            if name in names:
                self._stopped[name] = Program(name, process.cmdline(), process.environ())
        self.supervisor.stop(*names)

    def start(self, *names):
        """Return once they have begun to read."""
        for name in names:
            self.supervisor.start(self._stopped.pop(name))
        for name in names:
            self._await(lambda n=name: probes.is_ready(self.ports.metrics_url(n)), f"start {name}")

    @contextmanager
    def consumers_frozen(self):
        """So that even their idling costs a peer nothing."""
        consumers = [process for name, process in self.processes().items() if name in CONSUMERS]
        for consumer in consumers:
            os.kill(consumer.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            for consumer in consumers:
                os.kill(consumer.pid, signal.SIGCONT)

    def catch_up(self, names=CONSUMERS, topic=None):
        """Return once these consumers have handled all that is on the topic."""
        state = self.cluster.state_of(topic or self.topics.raw)
        for name in names:
            self._await(
                lambda n=name: not any(read_progress(self.db, n, state.id).lags(state).values()),
                f"see {name} catch up",
            )

    def put_on_raw_topic(self, webhooks):
        """Write them as the gateway would, but sooner."""
        publisher, queue = Publisher(self.settings, self.topics.raw), iter(webhooks)
        while group := list(islice(queue, _GATEWAYS_GROUP)):
            headers = raw_headers(str(int(time.time())), "v1," + "A" * 44, time_of_receipt())
            publisher.send((webhook.event_id, webhook.body, headers) for webhook in group)

    def cpu_so_far(self):
        totals = {THIS_PROCESS: time.process_time()}
        for name, leader in self.processes().items():
            totals[name] = 0
            for process in (leader, *leader.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    totals[name] += sum(process.cpu_times()[:4])
        return totals

    def time(self, work, events):
        """Return the rate of the work, and each program's CPU seconds for one event."""
        before, started = self.cpu_so_far(), time.monotonic()
        work()
        rate = events / (time.monotonic() - started)
        return rate, {
            name: (cpu - before[name]) / events for name, cpu in self.cpu_so_far().items()
        }

    def count_stored(self):
        [[archived, joined]] = self.db.execute("""
            SELECT (SELECT count(*) FROM sendtrail.events),
                   (SELECT count(sent_at) + count(ended_at) FROM sendtrail.deliveries)
        """)
        return {"archived": archived, "joined": joined}

    def count_routed(self, topics=None):
        topics = topics or filter(self.topics.is_tenants, self.cluster.partition_counts())
        ids, at_home = [], 0
        for record in scan(self.settings, self.cluster.beginnings(topics)):
            ids.append(dict(record.headers())["ce_id"])
            tenant = record.topic().rpartition(".")[2]
            at_home += f'"tenant_id":"{tenant}"'.encode() in record.value()
        return {"routed": len(ids), "distinct routed": len(set(ids)), "on its own topic": at_home}

    def _await(self, condition, what):
        deadline = time.monotonic() + _CATCH_UP_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise SystemExit(f"Could not {what}.")
            time.sleep(0.02)


def account(expected, counts):
    if set(counts.values()) != {expected}:
        raise SystemExit(f"Expected {expected} events, but found {counts}")
