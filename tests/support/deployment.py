"""An installation for one test, on the shared servers."""

import json
import os
import signal
import sys
import uuid
from collections import defaultdict
from concurrent.futures import wait
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import psycopg
from confluent_kafka import KafkaException, admin
from psycopg.conninfo import make_conninfo

from sendtrail.domain.events.formats import decode_record
from sendtrail.domain.health.services import PIPELINE
from sendtrail.domain.recovery.completeness import read_completeness
from sendtrail.domain.tenants.accounts import Access
from sendtrail.domain.tenants.acls import Acl, prefix_acls
from sendtrail.infra.consuming.positions import read_watermark
from sendtrail.infra.database import connect
from sendtrail.infra.kafka.clients import make_admin, make_producer
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.kafka.raw import raw_headers
from sendtrail.infra.kafka.scanning import scan
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.settings import Settings, kafka_variables
from sendtrail.local import probes
from sendtrail.local.process import Program
from sendtrail.local.supervisor import Supervisor, read_roster
from sendtrail.operations.init import initialise
from tests.support.command import run_command
from tests.support.forking import ForkedCommand
from tests.support.ports import free_port, free_ports
from tests.support.servers import ensure_template, on_server
from tests.support.waiting import wait_for
from tests.support.webhooks import SECRET

SENDTRAIL = [sys.executable, "-m", "sendtrail"]
FAULTY_ROUTER = [sys.executable, str(Path(__file__).with_name("faulty_router.py"))]


def ignore_own_settings():
    """The developer's own must never lead a test to a real installation."""
    for name in list(os.environ):
        if name.startswith(("SENDTRAIL_", "RESEND_")):
            del os.environ[name]
    os.environ["SENDTRAIL_ENV_FILE"] = os.devnull
    os.environ["RESEND_API_URL"] = "http://127.0.0.1:9"


class Observer:
    """Looks at any installation from outside."""

    def __init__(self, settings):
        self.settings = settings
        self.topics = Topics(settings)
        self.cluster = Cluster(settings)

    def _connection(self):
        return connect(self.settings)

    def sql(self, query, *parameters):
        with self._connection() as db:
            cursor = db.execute(query, parameters or None)
            return cursor.fetchall() if cursor.description else None

    def settle(self, *consumers, after=None):
        """Wait until the consumers have handled all that was acknowledged before now."""
        after = after or datetime.now(UTC)
        with self._connection() as db:
            for name in consumers or PIPELINE:
                wait_for(lambda name=name: (at := read_watermark(db, name)) and at > after)

    def records(self, topic):
        """Return a topic's committed records."""
        prompt = {"kafka": self.settings.kafka | {"fetch.wait.max.ms": "10"}}
        return list(scan(self.settings.model_copy(update=prompt), self.cluster.beginnings([topic])))

    def routed_ids(self):
        """Return the event ids on each of the router's topics that has any."""
        ids, inputs = defaultdict(list), (self.topics.raw, self.topics.replay)
        for topic in self.cluster.partition_counts():
            if topic.startswith(f"{self.settings.topic_prefix}.") and topic not in inputs:
                for record in self.records(topic):
                    ids[topic].append(dict(record.headers()).get("ce_id", record.key()).decode())
        return dict(ids)

    def events_on(self, topic):
        return [decode_record(record) for record in self.records(topic)]

    def archived(self):
        return dict(self.sql("SELECT event_id, body FROM sendtrail.events"))

    def completeness(self):
        with self._connection() as db:
            return read_completeness(db)

    def assert_routed_once(self, hooks):
        expected = defaultdict(set)
        for hook in hooks:
            tenant = json.loads(hook.body)["data"]["tags"]["tenant_id"]
            expected[self.topics.of_tenant(tenant)].add(hook.event_id)
        routed = {topic: sorted(ids) for topic, ids in self.routed_ids().items()}
        assert routed == {topic: sorted(ids) for topic, ids in expected.items()}

    def assert_whole(self, hooks):
        """Check that sends and deliveries are each archived, routed and joined once."""
        self.settle()
        assert self.archived() == {hook.event_id: hook.body for hook in hooks}
        self.assert_routed_once(hooks)
        joined = self.sql(
            "SELECT count(*), count(sent_at), count(ended_at) FROM sendtrail.deliveries"
        )
        assert joined == [(len(hooks) // 2,) * 3]


class Deployment(Observer):
    def __init__(self, servers, folder, template="template1"):
        self.name = f"t{uuid.uuid4().hex[:12]}"
        self.server_url = servers["SENDTRAIL_DATABASE_URL"]
        self._servers = servers
        self.on_server(f"CREATE DATABASE {self.name} TEMPLATE {template}")
        self.ports = free_ports()
        self.port = self.ports.gateway
        self.variables = servers | {
            "RESEND_WEBHOOK_SECRET": SECRET,
            "SENDTRAIL_DATABASE_URL": make_conninfo(self.server_url, dbname=self.name),
            "SENDTRAIL_DATA_DIR": str(folder / "data"),
            "SENDTRAIL_GATEWAY_PORT": str(self.port),
            "SENDTRAIL_INSTANCE_ID": "first",
            "SENDTRAIL_TOPIC_PARTITIONS": "3",
            "SENDTRAIL_TOPIC_PREFIX": self.name,
            "SENDTRAIL_WATERMARK_INTERVAL": "0.2s",
        }
        super().__init__(Settings.parse(self.variables))
        self.admin = make_admin(self.settings, required={})
        self._folder = folder
        self._supervisor = Supervisor(folder)
        self._urls = {}
        self._idle = []

    @classmethod
    def installed(cls, servers, folder):
        """The same as `init` on a blank one, but quicker."""
        deployment = cls(servers, folder, ensure_template(servers))
        deployment.sql("UPDATE sendtrail.installation SET installed_at = now()")
        return deployment.init()

    @contextmanager
    def _connection(self):
        """Reuse one: tests poll, and a new connection costs more than most queries."""
        try:
            db = self._idle.pop()
            db.execute("RESET ALL")  # which also shows whether a test has ended it
        except IndexError, psycopg.OperationalError:
            db = connect(self.settings)
        try:
            yield db
        finally:
            self._idle.append(db)

    def _close_connections(self):
        while self._idle:
            self._idle.pop().close()

    def init(self):
        initialise(self.settings)
        return self

    def configure(self, **variables):
        self._close_connections()
        self.variables |= variables
        self.settings = Settings.parse(self.variables)

    def use(self, resend):
        """Call this stand-in, and wait for nothing longer than need be."""
        self.configure(
            **resend.variables,
            SENDTRAIL_RESEND_RATE="5000",
            SENDTRAIL_RECONCILE_INTERVAL="0.5s",
            SENDTRAIL_RECONCILE_PATIENCE="1s",
        )

    def make_topic(self, name):
        """Make a topic with the broker's defaults, as an operator might."""
        self.admin.create_topics([admin.NewTopic(name, 1, 1)])[name].result()
        wait_for(lambda: name in self.cluster.partition_counts())

    def configure_topic(self, topic, config):
        change = admin.AlterConfigOpType.SET
        entries = [
            admin.ConfigEntry(*item, incremental_operation=change) for item in config.items()
        ]
        resource = admin.ConfigResource("topic", topic, incremental_configs=entries)
        self.admin.incremental_alter_configs([resource])[resource].result()

    def clean_away(self, place, nudge=lambda: None):
        """Let a week pass for the cleaner, until it has removed a raw record that has a later copy.

        It leaves the newest segment alone, so records must keep coming: `nudge` can send one.
        """
        raw, (partition, offset) = self.topics.raw, place
        eager = {
            "min.compaction.lag.ms": "0",
            "min.cleanable.dirty.ratio": "0",
            "segment.ms": "999",
        }
        usual = self.cluster.configs([raw])[raw]
        self.configure_topic(raw, eager)

        def is_gone():
            nudge()
            with closing(scan(self.settings, {(raw, partition): offset})) as records:
                return next(records).offset() != offset

        wait_for(is_gone, 180)
        self.configure_topic(raw, {name: usual[name] for name in eager})

    def on_server(self, statement):
        on_server(self._servers, statement)

    @contextmanager
    def database_away(self):
        self.on_server(f"ALTER DATABASE {self.name} ALLOW_CONNECTIONS false")
        ours = f"pg_stat_activity WHERE datname = '{self.name}'"
        self.on_server(f"SELECT pg_terminate_backend(pid) FROM {ours}")
        try:
            yield
        finally:
            self.on_server(f"ALTER DATABASE {self.name} ALLOW_CONNECTIONS true")

    def start(self, *names, launcher=None, wait=True, **variables):
        """Start services. A name such as `router.2` is a further replica."""
        for name in names:
            service, _, replica = name.partition(".")
            environment = os.environ | self.variables
            self._urls[name] = self.ports.metrics_url(service)
            if replica:
                port = free_port()
                environment |= {"SENDTRAIL_INSTANCE_ID": replica, "SENDTRAIL_OPS_PORT": str(port)}
                self._urls[name] = f"http://127.0.0.1:{port}/metrics"
            kind, command = (Program, launcher) if launcher else (ForkedCommand, [])
            self._supervisor.start(kind(name, [*command, "run", service], environment | variables))
        for name in names if wait else ():
            wait_for(partial(self.is_ready, name))

    def stop(self, *names):
        self._supervisor.stop(*names)

    def kill(self, name):
        self.signal(name, signal.SIGKILL)
        self.await_end(name)

    def await_end(self, name):
        wait_for(lambda: not self.process(name).is_running())
        self.stop(name)

    def signal(self, name, number):
        os.kill(self.process(name).pid, number)

    def process(self, name):
        return next(p for p in read_roster(self._folder).processes if p.name == name)

    def is_ready(self, name):
        return probes.is_ready(self._urls[name])

    def metrics_url(self, name):
        return self._urls[name]

    def metric(self, name, metric, **labels):
        return probes.metric_total(self._urls[name], f"sendtrail_{metric}", **labels)

    def log(self, name):
        return (self._supervisor.logs / f"{name}.log").read_text()

    def produce(self, hooks, *, received_at=None, partition=-1):
        """Put webhooks on the raw topic as the gateway does."""
        producer = make_producer(self.settings, defaults={}, required={"enable.idempotence": False})
        for hook in hooks:
            headers = raw_headers("0", "v1,", (received_at or datetime.now(UTC)).isoformat())
            producer.produce(self.topics.raw, hook.body, hook.event_id, partition, headers=headers)
        assert producer.flush(30) == 0

    def run(self, *arguments, typed=None, **variables):
        return run_command(arguments, self.variables | variables, typed)

    def report(self, *arguments):
        """Run a command with --json and return its objects."""
        result = self.run(*arguments, "--json")
        assert result.returncode == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def ingest(self, hooks, **options):
        """Put webhooks through the archiver and the router, in order."""
        self.produce(hooks, partition=0, **options)
        self.settle("archiver", "router")

    def add_tenant(self, *arguments):
        [handover] = self.report("tenants", "add", *arguments)
        return handover

    def replay(self, *arguments):
        [result] = self.report("replay", "--yes", *arguments)
        self.settle("router-replay")
        return result

    def make_account(self, rights=True):
        """Make a Kafka account that may use this installation's names and manage nothing.

        Returns the settings that sign in with it.
        """
        scram = admin.ScramCredentialInfo(admin.ScramMechanism.SCRAM_SHA_512, 4096)
        account = admin.UserScramCredentialUpsertion(self.name, scram, b"password")
        self.admin.alter_user_scram_credentials([account])[self.name].result()
        if rights:
            self.grant(*prefix_acls(self.settings, [f"User:{self.name}"]))
        login = {"sasl.username": self.name, "sasl.password": "password"}
        return kafka_variables(login | {"sasl.mechanism": "SCRAM-SHA-512"})

    def grant(self, *acls):
        for made in self.admin.create_acls([acl.binding() for acl in acls]).values():
            made.result()
        wait_for(lambda: set(acls) <= set(Access(self.settings).acls()))

    def close(self):
        self.stop(*self._urls)
        for name in self._urls:
            print(f"--- {name}\n{self.log(name)[-5000:]}")  # shown if the test failed
        self._close_connections()
        self.on_server(f"DROP DATABASE {self.name} WITH (FORCE)")
        with suppress(KafkaException):  # A test's own broker may be gone.
            self._delete_topics_and_acls()

    def _delete_topics_and_acls(self):
        """Otherwise every later test would fetch them with its own."""
        topics = self.admin.list_topics(timeout=2).topics
        if ours := [topic for topic in topics if topic.startswith(f"{self.name}.")]:
            wait(self.admin.delete_topics(ours, request_timeout=5).values())
        anything = admin.AclBindingFilter("any", None, "any", None, None, "any", "any")
        acls = map(Acl.of, self.admin.describe_acls(anything, request_timeout=5).result())
        if ours := [acl.filter() for acl in acls if acl.name.startswith(self.name)]:
            wait(self.admin.delete_acls(ours, request_timeout=5).values())
