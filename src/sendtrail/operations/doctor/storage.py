"""Whether the database and the topics are as the guarantees need them."""

import math
from collections.abc import Iterator

from sendtrail.domain.health.findings import Finding
from sendtrail.infra.database import connect, database_time
from sendtrail.infra.invocation import command
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.kafka.topics import UNCLEAN_ELECTION, Topics, TopicSpec
from sendtrail.infra.migrations import pending_migrations
from sendtrail.infra.settings import Settings
from sendtrail.operations.doctor.finding import compare_clock
from sendtrail.operations.needs import topic_setting_command

# For each setting that may be higher than ours but not lower, what a lower one leads to.
_MINIMUMS = {
    "max.message.bytes": "large events are refused",
    "min.compaction.lag.ms": "the cleaner can remove an event that is not yet routed",
    "min.insync.replicas": "an acknowledged event may be on one broker only",
    "retention.ms": "a stopped consumer loses events sooner",
}


def check_database(settings: Settings) -> Iterator[Finding]:
    with connect(settings) as db:
        if pending := pending_migrations(db):
            init = command("init", data_dir=settings.data_dir)
            yield Finding("migrations", "failed", f"{len(pending)} are not applied.", init)
        else:
            yield Finding("migrations", "ok", "The database is set up for this version.")
        yield compare_clock("the database's", database_time(db))


def check_topics(settings: Settings) -> Iterator[Finding]:
    cluster, topics = Cluster(settings), Topics(settings)
    replicas, in_sync = cluster.replica_counts(), cluster.in_sync_counts()
    specs = {spec.name: spec for spec in topics.fixed_specs()}
    init = command("init", data_dir=settings.data_dir)
    findings = [
        Finding("topics", "failed", f"There is no topic {name}.", init)
        for name in specs.keys() - replicas.keys()
    ]
    outputs = [name for name in replicas if name.startswith(topics.output_prefixes)]
    specs |= {name: topics.output_spec(name) for name in outputs}
    suited = cluster.suited_replicas(specs[topics.raw])
    for name, config in cluster.configs(sorted(specs.keys() & replicas.keys())).items():
        findings += _check_replicas(
            name, replicas[name], in_sync.get(name, 0), suited, config or {}
        )
        findings += _compare(specs[name], config, min(2, replicas[name]), settings)
    yield from findings or [Finding("topics", "ok", f"All {len(specs)} have sound settings.")]


def _check_replicas(
    topic: str, replicas: int, in_sync: int, suited: int, config: dict[str, str]
) -> Iterator[Finding]:
    if replicas < suited:
        detail = f"{topic} has {replicas} of {suited} replicas."
        yield Finding(
            "topics", "warning", detail, "Add replicas with kafka-reassign-partitions.sh."
        )
    if in_sync < replicas:
        detail = f"{topic} has {in_sync} of its {replicas} replicas in sync"
        cure = "Start the broker that is down, or wait until it has caught up."
        if in_sync < int(config.get("min.insync.replicas", 1)):
            yield Finding("topics", "failed", f"{detail}, so it takes no events.", cure)
        else:
            yield Finding("topics", "warning", f"{detail}.", cure)


def _compare(
    spec: TopicSpec, config: dict[str, str] | None, in_sync: int, settings: Settings
) -> Iterator[Finding]:
    if config is None:
        detail = f"The settings of {spec.name} cannot be read."
        yield Finding("topics", "warning", detail, "Allow our account DescribeConfigs on it.")
        return
    wanted = spec.config | {
        "min.insync.replicas": str(in_sync),
        "retention.bytes": "-1",
    }
    for name, value in wanted.items():
        if harm := _harm(name, config.get(name, value), wanted, config):
            yield Finding(
                "topics",
                "warning" if name.startswith("retention.") else "failed",
                f"{spec.name} has {name}={config[name]}, so {harm}.",
                topic_setting_command(settings, spec.name, name, value),
            )


def _harm(name: str, actual: str, wanted: dict[str, str], config: dict[str, str]) -> str | None:
    compacted = "compact" in config.get("cleanup.policy", "")
    match name:
        case "cleanup.policy" if compacted and "compact" not in wanted[name]:
            return "all but the last event of each email are removed"
        case "retention.bytes" if actual != "-1":
            return "a burst can push out events that are not yet read"
        case _ if name == UNCLEAN_ELECTION and actual == "true":
            return "a broker that lacks acknowledged events can take over"
        case "min.compaction.lag.ms" if not compacted:
            return None
    amount = math.inf if actual == "-1" or name not in _MINIMUMS else int(actual)
    return _MINIMUMS[name] if name in _MINIMUMS and amount < int(wanted[name]) else None
