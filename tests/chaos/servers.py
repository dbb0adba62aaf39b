"""Three brokers, Postgres, and the proxies in front of everything."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
from confluent_kafka import KafkaException

from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.settings import Settings, kafka_variables
from sendtrail.local.credentials import load_credentials
from sendtrail.local.ports import HOST
from sendtrail.local.postgres import LocalPostgres
from sendtrail.local.supervisor import Supervisor, read_roster
from tests.chaos.links import Links
from tests.support.brokers import ClusterNode
from tests.support.ports import free_ports
from tests.support.waiting import wait_for

MOST_REPLICAS = 3


class Servers:
    def __init__(self, folder, seed):
        self._folder, self._supervisor = folder, Supervisor(folder)
        credentials, database = load_credentials(folder), free_ports()
        ports = {number: free_ports() for number in (1, 2, 3)}
        self.brokers = {n: ClusterNode(folder, n, ports, credentials) for n in ports}
        self.postgres = LocalPostgres(folder, database, credentials)
        # Behind each of these lie the ports of its replicas, or the stand-in's.
        self.fronts = {kind: free_ports().gateway for kind in ("gateway", "sender", "resend")}
        routes = {
            **{node.proxy_port: ("kafka", [node.port]) for node in self.brokers.values()},
            database.gateway: ("postgres", [database.postgres]),
            **{
                port: (kind, [port + number for number in range(1, MOST_REPLICAS + 1)])
                for kind, port in self.fronts.items()
            },
        }
        self.database_proxy = database.gateway
        self.links = Links(routes, seed)
        proxies = ",".join(f"{HOST}:{node.proxy_port}" for node in self.brokers.values())
        properties = self.brokers[1].client_properties() | {"bootstrap.servers": proxies}
        self.variables = kafka_variables(properties)
        self.variables["SENDTRAIL_DATABASE_URL"] = self.postgres.url()
        self._programs = {}

    def start_all(self):
        servers = [*self.brokers.values(), self.postgres]
        with ThreadPoolExecutor() as pool:
            self._programs = dict(
                zip(servers, pool.map(lambda s: s.prepare(), servers), strict=True)
            )
        self.start(*servers)
        return self

    def start(self, *servers):
        for server in servers:
            self._supervisor.start(self._programs[server])
        for server in servers:
            self._supervisor.wait_until(server.name, server.is_ready, 240)
        cluster = Cluster(Settings.parse(self.variables))
        wait_for(lambda: _is_in_sync(cluster), 240)

    def stop(self, *servers):
        self._supervisor.stop(*(server.name for server in servers))

    def kill(self, *servers):
        for process in read_roster(self._folder).processes:
            if process.name in (server.name for server in servers):
                kill_with_children(process.pid)
        self.stop(*servers)

    def close(self):
        # A broker would wait in vain for a quorum to let it go.
        self.kill(*self.brokers.values())
        self._supervisor.close()
        self.links.close()


def kill_with_children(pid):
    family = [process := psutil.Process(pid), *process.children(recursive=True)]
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()


def _is_in_sync(cluster):
    with suppress(KafkaException):
        seen = cluster.admin.list_topics(timeout=2)
        partitions = [p for topic in seen.topics.values() for p in topic.partitions.values()]
        return len(seen.brokers) == 3 and all(len(p.isrs) == len(p.replicas) for p in partitions)
