from datetime import datetime
from typing import Annotated, NamedTuple

import typer

from sendtrail.cli.connecting import connected
from sendtrail.cli.options import DryRun, Json, Yes, time_option
from sendtrail.cli.output import confirm, note, plain, print_counts, print_json, progress
from sendtrail.domain.sending.batches import give_up_all_due
from sendtrail.domain.sending.restoring import note_restore
from sendtrail.errors import SendtrailError
from sendtrail.infra.database import Database
from sendtrail.infra.settings import Settings
from sendtrail.operations.repair.examining import examine
from sendtrail.operations.repair.mail import require_stopped_senders
from sendtrail.operations.repair.mending import mend

_TOO_OLD = "may never have been routed, but are older than their topic keeps. `replay` sends them."
_DISPUTED = (
    "Domains changed hands after the backup, so events would go to their former owner. "
    "Restore again, and before the archiver starts, repeat those changes with --as-of. "
    "Or mend the domains and the archive yourself, and add --despite-tenants."
)


class _Asked(NamedTuple):
    dry_run: bool
    yes: bool
    despite_tenants: bool


def repair(
    since: Annotated[
        datetime | None, time_option("Look no further back than this, such as the backup's time")
    ] = None,
    routing_only: Annotated[
        bool, typer.Option("--routing-only", help="Nothing was restored: leave the mail alone.")
    ] = False,
    despite_tenants: Annotated[
        bool, typer.Option("--despite-tenants", help="Go on if archive and topics disagree on one.")
    ] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Mend what a restored database, moved offsets or Kafka's cleaner left out of step."""
    asked = _Asked(dry_run, yes, despite_tenants)
    with connected() as (db, settings):
        unknown = 0 if routing_only else _repair_mail(db, asked)
        findings = _repair_routing(db, settings, since, asked)
    if as_json:
        print_json({"repaired": not dry_run, "messages_unknown": unknown, **findings})
    elif not dry_run:
        print("Repaired. The routers go on by themselves.")
        if unknown:
            print("Start the senders. Webhooks settle what had left; `messages resolve` the rest.")


def _repair_mail(db: "Database", asked: _Asked) -> int:

    if count := give_up_all_due(db, dry_run=True):
        note(f"{count} messages are due, and may have left since the backup was made.")
        if not asked.dry_run:
            require_stopped_senders(db)
            confirm("Mark them `unknown`, so that none is sent twice?", assume_yes=asked.yes)
            count = give_up_all_due(db)
    if not asked.dry_run:
        note_restore(db)
    return count


def _repair_routing(
    db: "Database", settings: "Settings", since: datetime | None, asked: _Asked
) -> dict[str, int]:

    with db.transaction():
        with progress("Reading the topics", None) as advance:
            found = examine(db, settings, since, advance)
        note(f"{found.on_topics} records are on the topics, and {found.waiting} still wait.")
        lacking = _tell(found.lacking, "are on no topic, and to be routed.")
        too_old = _tell(found.too_old, _TOO_OLD) if found.too_old else 0
        for topic, tenant in found.disputed:
            note(plain(f"{topic} has events that the archive now gives to {tenant}."))
        if found.disputed and not asked.despite_tenants:
            raise SendtrailError(_DISPUTED)
        if not asked.dry_run:
            confirm("Claim what is there, and route what is not?", assume_yes=asked.yes)
            with progress("Sending", lacking) as advance:
                mend(db, settings, found, advance)
    return {
        "on_topics": found.on_topics,
        "waiting": found.waiting,
        "lacking": lacking,
        "too_old": too_old,
    }


def _tell(by_tenant: dict[str, int], what: str) -> int:
    note(f"{(total := sum(by_tenant.values()))} events {what}")
    print_counts({tenant or "no tenant": count for tenant, count in by_tenant.items()})
    return total
