"""The pusher beside a bare loop that signs and posts, with endpoints that hang, and at rest."""

import asyncio
import base64
import hmac
import os
import resource
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import aiohttp
import httpx
import uvloop
from confluent_kafka import TopicCollection

from benchmarks import report
from benchmarks.rig import COMMAND, account, fresh_rig
from benchmarks.workload import Workload
from sendtrail.domain.push import endpoints, leases
from sendtrail.domain.push.model import Endpoint, Position
from sendtrail.domain.push.signing import new_secret
from sendtrail.infra.database import database_time, transaction
from sendtrail.infra.kafka.seeking import stable_ends
from sendtrail.infra.service import webhook_url
from sendtrail.local import probes
from sendtrail.local.ports import choose_ports, is_listening
from sendtrail.local.process import Program
from sendtrail.sandbox.delivery import signed_headers

_LOOPBACK = "127.0.0.1/32"
_BARE_CONNECTIONS = 128
_QUIET_EVENTS, _QUIET_PAUSE = 20, 0.3  # in a round
_TIME_LIMIT_SECONDS = 300


def run(options):
    # The receiver inherits this, and holds a connection for each endpoint that hangs.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(10_000, most_files), most_files))
    few, many = options.workloads or (Workload(), Workload(tenants=1000))
    with _prepared(few, options.events) as bench:
        drain_backlog(bench, options.rounds)
        at_rest(bench, options.rounds)
    with _prepared(many, options.events) as bench:
        with_half_hanging(bench, options.rounds)


def drain_backlog(bench, rounds):
    report.heading(f"Pushing a backlog to an endpoint for each of {bench.workload}")
    ours, theirs, our_costs, their_costs, events = [], [], [], [], len(bench.webhooks)
    for _ in range(rounds):
        ours.append(bench.drain(events))
        our_costs.append(bench.costs)
        bench.clear()
        loop = partial(uvloop.run, _post_in_a_bare_loop(bench.url, bench.webhooks))
        their_costs.append(bench.rig.time(loop, events)[1])
        theirs.append(bench.rate(events))
    report.figure("pusher, with attempts logged", ours)
    report.costs(our_costs)
    report.figure("bare loop of aiohttp's client", theirs)
    report.costs(their_costs)
    report.ratio("beside the bare loop", ours, theirs)


def with_half_hanging(bench, rounds):
    report.heading(f"Pushing while half of the endpoints hang: {bench.workload}")
    others = bench.workload.tenant_names[::2]
    tags = {f'"tenant_id":"{name}"'.encode() for name in others}
    expected = sum(not any(map(hook.body.__contains__, tags)) for hook in bench.webhooks)
    change = "UPDATE sendtrail.endpoints SET disabled_reason = %s, url = %s WHERE tenant = ANY(%s)"
    alone, beside, memory = [], [], []
    for _ in range(rounds):
        for disabled, rates in (("requested", alone), (None, beside)):
            bench.rig.db.execute(change, [disabled, f"{bench.url}/hang", others])
            rates.append(bench.drain(expected))
        memory.append(bench.peak_bytes / 1e6)
    report.figure("the sound half, with the other disabled", alone)
    report.figure("the sound half, with the other hanging", beside)
    report.ratio("what it keeps", beside, alone)
    report.figure("the pusher's memory at its peak", memory, "MB")


def at_rest(bench, rounds):
    report.heading("From the gateway's 200 to the endpoint, on a quiet system")
    waits, rig = [], bench.rig
    with bench.pusher(), httpx.Client() as client:
        for _ in range(rounds + 1):  # In the first, the pusher finds its topics.
            bench.clear()
            answered = {}
            for hook in bench.workload.webhooks(_QUIET_EVENTS):
                time.sleep(_QUIET_PAUSE)
                headers = signed_headers(rig.secret, hook)
                answer = client.post(webhook_url(rig.settings), content=hook.body, headers=headers)
                answered[hook.event_id] = time.monotonic()
                answer.raise_for_status()
            arrivals = bench.await_arrivals(len(answered))
            waits.append([1000 * (arrivals[id_] - at) for id_, at in answered.items()])
    report.figure("median", list(map(median, waits[1:])), "ms")
    report.figure("slowest", list(map(max, waits[1:])), "ms")


@contextmanager
def _prepared(workload, events):
    with fresh_rig() as rig:
        yield Bench(rig, workload, workload.webhooks(events))


class Bench:
    """Each tenant has an endpoint, and a backlog that the pusher has yet to see."""

    def __init__(self, rig, workload, webhooks):
        self.rig, self.workload, self.webhooks = rig, workload, webhooks
        rig.stop("pusher")
        port, root = choose_ports(0).gateway, Path(__file__).parents[1]
        self.url = f"http://127.0.0.1:{port}"
        arguments = [sys.executable, "-m", "benchmarks.peers.endpoint", str(port)]
        rig.supervisor.start(Program("receiver", arguments, os.environ, folder=root))
        rig.supervisor.wait_until("receiver", lambda: is_listening(port))
        self._client = httpx.Client(base_url=self.url, timeout=60)
        self._add_endpoints()
        query = "SELECT position::text, endpoint_id FROM sendtrail.endpoint_progress"
        self._starts = rig.db.execute(query).fetchall()
        rig.put_on_raw_topic(webhooks)
        rig.catch_up()

    def drain(self, expected):
        """Return the rate at which the backlog arrives, from its start."""
        rewind = """
            UPDATE sendtrail.endpoint_progress SET position = %s::jsonb, failing_since = NULL
            WHERE endpoint_id = %s
        """
        self.rig.db.cursor().executemany(rewind, self._starts)
        self.rig.db.execute("TRUNCATE sendtrail.push_attempts, sendtrail.push_queue")
        self.clear()
        with self.pusher():
            before, early = self.rig.cpu_so_far(), self._client.get("/").json()
            rate, timed = self.rate(expected), max(1, expected - early)
            self.costs = {n: (cpu - before[n]) / timed for n, cpu in self.rig.cpu_so_far().items()}
        query = "SELECT count(*) FROM sendtrail.push_attempts WHERE succeeded"
        account(expected, {"attempts logged": self.rig.db.execute(query).fetchone()[0]})
        return rate

    @contextmanager
    def pusher(self):
        rig = self.rig
        environment = rig.processes()["router"].environ()
        environment["SENDTRAIL_PUSH_ALLOWED_NETWORKS"] = _LOOPBACK
        rig.supervisor.start(Program("pusher", [*COMMAND, "run", "pusher"], environment))
        metrics = rig.ports.metrics_url("pusher")
        rig.supervisor.wait_until("pusher", lambda: probes.is_ready(metrics))
        self.peak_bytes = 0
        yield
        rig.supervisor.stop("pusher")

    def clear(self):
        self._client.delete("/")

    def rate(self, expected):
        times = self.await_arrivals(expected).values()
        return expected / (max(times) - min(times))

    def await_arrivals(self, expected):
        deadline, pusher = (
            time.monotonic() + _TIME_LIMIT_SECONDS,
            self.rig.processes().get("pusher"),
        )
        while True:
            if pusher:
                self.peak_bytes = max(self.peak_bytes, pusher.memory_info().rss)
            if self._client.get("/").json() >= expected or time.monotonic() > deadline:
                break
            time.sleep(0.2)
        account(expected, {"arrived": len(arrivals := self._client.get("/arrivals").json())})
        return arrivals

    def _add_endpoints(self):
        rig, names = self.rig, self.workload.tenant_names
        topics = [rig.topics.of_tenant(name) for name in names]
        rig.cluster.require_topics([rig.topics.output_spec(topic) for topic in topics])
        query = "INSERT INTO sendtrail.tenants (name, format) SELECT unnest(%s::text[]), 'avro'"
        rig.db.execute(query, [names])
        now = database_time(rig.db)
        with transaction(rig.db):
            for name, topic_id in zip(names, self._topic_ids(topics), strict=True):
                owner = {"id": f"ep_{name}", "tenant": name, "route": None}
                target = {"url": f"{self.url}/{name}", "secret": new_secret()}
                endpoints.add(rig.db, Endpoint(**owner, **target, starts_at=now, created_at=now))
                leases.begin(rig.db, owner["id"], Position(topic_id, {}, now))

    def _topic_ids(self, topics):
        """All in one question, where the operation that adds an endpoint connects for each."""
        rig, partitions = self.rig, [(topic, 0) for topic in topics]
        rig.supervisor.wait_until(
            "kafka", lambda: len(stable_ends(rig.cluster, partitions)) == len(topics)
        )
        asked = rig.cluster.admin.describe_topics(TopicCollection(topics), request_timeout=60)
        return [str(asked[topic].result().topic_id) for topic in topics]


async def _post_in_a_bare_loop(url, webhooks):
    key, remaining = base64.b64decode(new_secret().removeprefix("whsec_")), iter(webhooks)

    async def lane(session):
        for hook in remaining:
            now = str(int(time.time()))
            digest = hmac.digest(key, f"{hook.event_id}.{now}.".encode() + hook.body, "sha256")
            headers = {
                "content-type": "application/json",
                "svix-id": hook.event_id,
                "svix-timestamp": now,
                "svix-signature": f"v1,{base64.b64encode(digest).decode()}",
            }
            async with session.post(url, data=hook.body, headers=headers) as response:
                await response.read()

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(lane(session) for _ in range(_BARE_CONNECTIONS)))
