"""Creating or migrating an installation's tables and topics."""

from dataclasses import dataclass
from datetime import datetime

from sendtrail.cluster import Cluster
from sendtrail.database import connect
from sendtrail.errors import SendtrailError
from sendtrail.installation import read_installation
from sendtrail.migrations import migrate
from sendtrail.settings import Mode, Settings
from sendtrail.topics import MAX_RECORD_BYTES, Topics
from sendtrail_ops.access import Access, UnmanagedError
from sendtrail_ops.acls import prefix_acls_by_hand


@dataclass(frozen=True)
class Initialised:
    mode: Mode
    installed_at: datetime
    migrations_applied: list[str]
    topics_made: list[str]
    acls_to_make: list[str]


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
    for spec in topics.fixed_specs():
        if (limit := cluster.record_limit(spec.name)) and limit < MAX_RECORD_BYTES:
            raise SendtrailError(
                f"{spec.name} would refuse large events. "
                f"Raise its max.message.bytes from {limit} to {MAX_RECORD_BYTES}."
            )
    if settings.topic_partitions:
        cluster.grow(topics.raw, settings.topic_partitions)
    return Initialised(installation.mode, installation.installed_at, applied, made, acls_to_make)


def _close_prefix(settings: Settings) -> list[str]:
    """Return the ACLs that the operator has to make, where we may not."""
    try:
        Access(settings).close_prefix()
    except UnmanagedError:
        return prefix_acls_by_hand(settings)
    return []
