"""Asking a person before a topic is deleted."""

import sys
from collections.abc import Callable

from sendtrail.cli.output import confirm, note
from sendtrail.operations.tenant_removal import TopicContents


def confirm_deletion(count: Callable[[], TopicContents], *, assume_yes: bool) -> None:
    """Without a terminal, the flag that asked for the deletion is consent enough."""
    if assume_yes or not sys.stdin.isatty() or (held := count()).most_records is None:
        return
    note(
        f"This deletes {held.topic}, with up to {held.most_records:,} records, and its consumers' "
        "offsets."
    )
    kept = "the" if held.archived_events is None else f"the tenant's {held.archived_events:,}"
    note(f"The archive keeps {kept} events.")
    confirm("Delete the topic?", assume_yes=False)
