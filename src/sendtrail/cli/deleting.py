"""Asking a person before a topic is deleted."""

import sys

from sendtrail.cli.output import confirm, note, plain
from sendtrail.domain.routing.replay_store import Selection, count_remaining, draft
from sendtrail.infra.database import Database
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.settings import Settings


def confirm_deletion(
    db: "Database", settings: "Settings", topic: str, *, tenant: str | None, assume_yes: bool
) -> None:
    """Without a terminal, the flag that asked for the deletion is consent enough."""
    if assume_yes or not sys.stdin.isatty():
        return
    cluster = Cluster(settings)
    if topic not in cluster.partition_counts():
        return
    ends = cluster.state_of(topic).ends
    # The end of each transaction takes an offset too.
    most = sum(ends.values()) - sum(cluster.starts(topic, ends).values())
    note(f"This deletes {topic}, with up to {most} records, and its consumers' offsets.")
    if tenant is None:
        note("The archive keeps the events.")
    else:
        archived = sum(count_remaining(db, draft(db, Selection(tenant=tenant))).values())
        note(f"The archive keeps {archived} events of {plain(tenant)}.")
    confirm("Delete the topic?", assume_yes=False)
