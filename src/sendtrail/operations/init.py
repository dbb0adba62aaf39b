"""Creating or migrating an installation's tables and topics."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial

from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ResourceType,
)

from sendtrail.domain.tenants.accounts import Access, UnmanagedError
from sendtrail.domain.tenants.acls import prefix_acls_by_hand
from sendtrail.errors import SendtrailError
from sendtrail.infra.database import connect
from sendtrail.infra.installation import read_installation
from sendtrail.infra.kafka.cluster import Cluster, await_kafka
from sendtrail.infra.kafka.topics import MAX_RECORD_BYTES, UNCLEAN_ELECTION, Topics
from sendtrail.infra.migrations import migrate
from sendtrail.infra.settings import Mode, Settings
from sendtrail.operations.needs import topic_setting_command


@dataclass(frozen=True)
class Initialised:
    mode: Mode
    installed_at: datetime
    migrations_applied: list[str]
    topics_made: list[str]
    acls_to_make: list[str]
    topics_changed: list[str]
    changes_to_make: list[str]  # commands, for the topics that we may not change


def initialise(settings: Settings) -> Initialised:
    """Safe to run again, or from several places at once."""
    applied = migrate(settings)
    with connect(settings) as db:
        installation = read_installation(db)
    if installation.mode == "sandbox" and settings.has_resend_account:
        raise SendtrailError(
            "This database is a sandbox's and holds sample data. "
            "Give the live installation a database of its own."
        )
    cluster, topics = Cluster(settings, timeout=15), Topics(settings)
    acls_to_make = _close_prefix(settings)
    made = cluster.require_topics(topics.fixed_specs())
    for topic in made:
        await_kafka(partial(cluster.is_serving, topic), f"find leaders for {topic}")
    for spec in topics.fixed_specs():
        if (limit := cluster.record_limit(spec.name)) and limit < MAX_RECORD_BYTES:
            raise SendtrailError(
                f"{spec.name} would refuse large events. "
                f"Raise its max.message.bytes from {limit} to {MAX_RECORD_BYTES}."
            )
    if settings.topic_partitions:
        cluster.grow(topics.raw, settings.topic_partitions)
    changed, refused = _forbid_unclean_elections(cluster, topics)
    commands = [topic_setting_command(settings, t, UNCLEAN_ELECTION, "false") for t in refused]
    return Initialised(
        installation.mode, installation.installed_at, applied, made, acls_to_make, changed, commands
    )


def _forbid_unclean_elections(cluster: Cluster, topics: Topics) -> tuple[list[str], list[str]]:
    """Return the topics that were changed, and those that Kafka would not change."""
    fixed = {spec.name for spec in topics.fixed_specs()}
    ours = [
        t for t in cluster.partition_counts() if t in fixed or t.startswith(topics.output_prefixes)
    ]
    entry = ConfigEntry(UNCLEAN_ELECTION, "false", incremental_operation=AlterConfigOpType.SET)
    changes = [
        ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[entry])
        for topic, config in cluster.configs(ours).items()
        if config and config.get(UNCLEAN_ELECTION) == "true"
    ]
    if not changes:
        return [], []
    answers = cluster.admin.incremental_alter_configs(changes, request_timeout=30)
    refused = {change.name for change, answer in answers.items() if answer.exception()}
    return sorted({change.name for change in changes} - refused), sorted(refused)


def _close_prefix(settings: Settings) -> list[str]:
    """Return the ACLs that the operator has to make, where we may not."""
    try:
        Access(settings).close_prefix()
    except UnmanagedError:
        return prefix_acls_by_hand(settings)
    return []
