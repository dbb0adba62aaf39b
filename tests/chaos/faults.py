"""The faults. Each breaks something under load, and puts it back."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from sendtrail.domain.health.services import SERVICES
from sendtrail.infra.kafka.scanning import scan
from tests.chaos.links import KINDS
from tests.chaos.rig import PATIENCE, patiently
from tests.chaos.servers import MOST_REPLICAS, kill_with_children
from tests.chaos.traffic import TENANTS
from tests.support import backups
from tests.support.deployment import FAULTY_ROUTER, SENDTRAIL
from tests.support.waiting import wait_for

# Past a group's session, a transaction's timeout, a batch's lease and Postgres's patience.
_FROZEN_SECONDS = 17
_WORK_IN_HAND = {
    "router": "SELECT id, next_offset FROM sendtrail.positions WHERE claimed_to > next_offset",
    "sender": "SELECT id, tries FROM sendtrail.batches WHERE next_try_at > now() + interval '8 s'",
}


class Faults:
    def __init__(self, rig, traffic, dice):
        self._rig, self._deployment, self._servers = rig, rig.deployment, rig.servers
        self._ledger, self._dice = traffic.ledger, dice
        self._raw = rig.deployment.topics.raw
        self.router_stalls = []  # seconds from a kill until the tenants have new events

    def deck(self):
        """Return each fault by name, with how often it comes in a hundred."""
        return {
            **{f"kill {s}": (partial(self.kill, s), 5) for s in SERVICES if s != "router"},
            "kill router": (self.kill_router, 7),
            "kill gateways cut off from kafka": (self.kill_cut_off_gateways, 3),
            "kill leader": (self.kill_leader, 5),
            "kill coordinator": (self.kill_coordinator, 5),
            "kill two brokers": (self.kill_two_brokers, 2),
            "kill postgres": (self.kill_postgres, 5),
            "roll brokers": (self.roll_brokers, 1),
            "roll services": (self.roll_services, 1),
            "freeze router": (partial(self.freeze, "router"), 4),
            "freeze dispatcher": (partial(self.freeze, "sender"), 4),
            **{f"cut {kind}": (partial(self.cut, kind), 4) for kind in KINDS},
            "add or remove replica": (self.rescale, 5),
            "add partition": (self.add_partition, 2),
            "expire offsets": (self.expire_offsets, 1),
            "restore postgres": (self.restore, 2),
            "clean claimed record": (self.clean_claimed, 1),
            "repair needlessly": (self.repair_needlessly, 2),
        }

    def kill(self, service):
        name = self._pick(service)
        # A gateway's workers outlive it, unless they are killed too.
        if self._dice.random() < 0.5:
            kill_with_children(self._deployment.process(name).pid)
            self._rig.stop(name)
        else:
            self._deployment.kill(name)
        self._rig.start(name)

    def kill_router(self):
        if len(self._rig.named("router")) < 2:
            self.rescale("router")
        self._rig.await_flow()
        self._deployment.kill(name := self._pick("router"))
        killed_at = datetime.now(UTC)
        self._rig.await_flow("router", after=killed_at + timedelta(seconds=1))
        # This ends only once the dead one's open transaction is out of the readers' way.
        topics = map(self._deployment.topics.of_tenant, TENANTS)
        firsts = self._deployment.cluster.beginnings(topics, killed_at)
        assert list(scan(self._deployment.settings, firsts))
        self.router_stalls.append((datetime.now(UTC) - killed_at).total_seconds())
        self._rig.start(name)

    def kill_cut_off_gateways(self):
        names = self._rig.named("gateway")
        self._await_acknowledgements()
        with self._rig.links.cutting("kafka", 1) as cuts:
            wait_for(lambda: cuts() > 100)
            time.sleep(1)
            for name in names:
                kill_with_children(self._deployment.process(name).pid)
        self._rig.stop(*names)
        self._rig.start(*names)

    def kill_leader(self):
        described = patiently(lambda: self._deployment.admin.list_topics(self._raw, timeout=5))
        leaders = [
            p.leader for p in described.topics[self._raw].partitions.values() if p.leader > 0
        ]
        self._lose_broker(self._dice.choice(leaders))

    def kill_coordinator(self):
        group, admin = self._deployment.topics.group_of("router"), self._deployment.admin
        described = patiently(lambda: admin.describe_consumer_groups([group])[group].result())
        self._lose_broker(described.coordinator.id)

    def kill_two_brokers(self):
        pair = self._dice.sample(list(self._servers.brokers.values()), 2)
        self._servers.kill(*pair)
        time.sleep(self._dice.uniform(5, 12))
        self._servers.start(*pair)

    def kill_postgres(self):
        self._servers.kill(self._servers.postgres)
        self._await_acknowledgements()  # The gateway needs only Kafka.
        time.sleep(self._dice.uniform(0, 5))
        self._servers.start(self._servers.postgres)

    def roll_brokers(self):
        for broker in self._servers.brokers.values():
            self._servers.stop(broker)
            self._servers.start(broker)

    def roll_services(self):
        for name in sorted(self._rig.replicas):
            self._rig.stop(name)
            self._rig.start(name)

    def freeze(self, service):
        name, work = self._pick(service), _WORK_IN_HAND[service]

        def is_caught_at_work():
            if not (in_hand := set(self._deployment.sql(work))):
                return False
            self._deployment.signal(name, signal.SIGSTOP)
            time.sleep(1)  # for the other replicas to finish theirs
            if in_hand & set(self._deployment.sql(work)):
                return True
            return self._deployment.signal(name, signal.SIGCONT)

        self._rig.await_flow()
        patiently(is_caught_at_work)
        time.sleep(_FROZEN_SECONDS)
        self._deployment.signal(name, signal.SIGCONT)

    def cut(self, kind):
        with self._rig.links.cutting(kind, self._dice.choice([0.05, 0.3])) as cuts:
            time.sleep(2)
            wait_for(lambda: cuts() >= 5, PATIENCE)

    def rescale(self, service=None):
        service = service or self._dice.choice([s for s in SERVICES if s != "console"])
        running = self._rig.named(service)
        stopped = {f"{service}.{number + 1}" for number in range(MOST_REPLICAS)} - set(running)
        if len(running) == 1 or (stopped and self._dice.random() < 0.5):
            self._rig.start(min(stopped))
        else:
            self._rig.stop(self._pick(service))

    def add_partition(self):
        count = patiently(self._deployment.cluster.partition_counts)[self._raw] + 1
        result = self._deployment.run("init", SENDTRAIL_TOPIC_PARTITIONS=str(count))
        assert result.returncode == 0, result.stderr
        patiently(lambda: self._deployment.cluster.partition_counts()[self._raw] == count)

    def expire_offsets(self):
        cluster, group = self._deployment.cluster, self._deployment.topics.group_of("router")
        self._rig.stop(*(names := self._rig.named("router")))
        patiently(lambda: not cluster.group_offsets(group, self._raw))
        self._rig.start(*names)

    def restore(self):
        """The routers run on throughout: they have to notice by themselves."""
        ledger, backup = self._ledger, self._rig.folder / "backup"
        safe = set(ledger.accepted)
        backups.back_up(self._deployment, backup)
        backups.load(self._deployment, backup)
        time.sleep(3)
        self._rig.await_flow()
        self._rig.stop(*(senders := self._rig.named("sender")))
        ledger.written_off |= set(ledger.begun) - safe
        backups.switch_over(self._deployment)
        self._repair()
        self._rig.start(*senders)

    def clean_claimed(self):
        self._rig.stop(*(names := self._rig.named("router")))
        event_id, partition, offset = wait_for(partial(self._die_with_a_claim, names[0]), PATIENCE)
        ours = {hook.event_id: hook for hook in list(self._ledger.events)}
        self._deployment.produce([ours[event_id]], partition=partition)
        self._deployment.clean_away((partition, offset))
        self._rig.start(*names, wait=False)
        self._repair("--routing-only")

    def repair_needlessly(self):
        """Kill it at any point, and run it again."""
        environment = os.environ | self._deployment.variables
        command = [*SENDTRAIL, "repair", "--yes", "--routing-only", "--since", "1m"]
        self._rig.await_flow()
        with suppress(subprocess.TimeoutExpired):
            seconds = self._dice.uniform(1, 10)
            subprocess.run(command, env=environment, capture_output=True, timeout=seconds)
        subprocess.run(command, env=environment, capture_output=True, check=True)

    def _die_with_a_claim(self, name):
        """Return an unsettled claim on one of the ledger's events, if there is one."""
        self._rig.start(name, launcher=[*FAULTY_ROUTER, "claimed", "SIGKILL"], wait=False)
        self._deployment.await_end(name)
        claimed = self._deployment.sql("""
            SELECT event_id, partition, record_offset FROM sendtrail.claims
            JOIN sendtrail.positions ON id = position_id
            WHERE consumer = 'router' AND record_offset >= next_offset
        """)
        ours = {hook.event_id for hook in list(self._ledger.events)}
        return next((claim for claim in claimed if claim[0] in ours), None)

    def _repair(self, *options):
        needs_repair = partial(self._deployment.metric, metric="consumer_needs_repair")
        wait_for(lambda: any(map(needs_repair, self._rig.named("router"))), PATIENCE)
        self._deployment.report("repair", "--yes", *options)
        self._rig.await_flow()

    def _lose_broker(self, number):
        self._servers.kill(broker := self._servers.brokers[number])
        # Half the time it is back before the others have missed it.
        if self._dice.random() < 0.5:
            self._rig.await_flow()
        self._servers.start(broker)

    def _await_acknowledgements(self):
        enough = len(self._ledger.events) + 100
        wait_for(lambda: len(self._ledger.events) > enough, PATIENCE)

    def _pick(self, service):
        return self._dice.choice(self._rig.named(service))
