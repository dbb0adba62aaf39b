"""The gateway alone, for each second of its own CPU, beside a server that does nothing."""

from functools import partial

from benchmarks import report
from benchmarks.load import post_all
from benchmarks.peers.bare_server import HANDLERS
from benchmarks.peers.starting import start_bare_server
from benchmarks.rig import account, fresh_rig
from benchmarks.workload import Workload, signed_requests
from sendtrail.domain.health.services import CONSUMERS

WORKLOADS = [Workload(body_bytes=size) for size in (400, 2000, 100_000)]


def run(options):
    with fresh_rig() as rig:
        rig.stop(*CONSUMERS)
        peers = {name: start_bare_server(rig, name) for name in HANDLERS}
        ports, posted = {"gateway": rig.ports.gateway} | peers, 0
        for workload in options.workloads or WORKLOADS:
            report.heading(f"The gateway alone: {workload}")
            requests = signed_requests(rig.secret, workload.webhooks(options.events // 3))
            rates = {name: [] for name in ports}
            for _ in range(options.rounds):
                for name, port in ports.items():
                    _, cost = rig.time(partial(post_all, port, requests), len(requests))
                    rates[name].append(1 / cost[name])
                posted += len(requests)
            account(posted, {"in Kafka": sum(rig.cluster.state_of(rig.topics.raw).ends.values())})
            for name, rounds in rates.items():
                report.figure(name, rounds, "a CPU second")
            for peer in peers:
                report.ratio(f"the gateway beside {peer}", rates["gateway"], rates[peer])
