from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sendtrail_cli.connecting import connected
from sendtrail_cli.options import DryRun, Json, Yes, time_option
from sendtrail_cli.output import confirm, note, plain, print_counts, print_json, progress

if TYPE_CHECKING:
    from sendtrail.database import Database
    from sendtrail.settings import Settings


def repair(
    since: Annotated[
        datetime | None, time_option("Look no further back than this, such as the backup's time")
    ] = None,
    routing_only: Annotated[
        bool, typer.Option("--routing-only", help="Nothing was restored: leave the mail alone.")
    ] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Mend what a restored database, moved offsets or Kafka's cleaner left out of step."""
    with connected() as (db, settings):
        unknown = 0 if routing_only else _repair_mail(db, dry_run=dry_run, assume_yes=yes)
        findings = _repair_routing(db, settings, since, dry_run=dry_run, assume_yes=yes)
    if as_json:
        print_json({"repaired": not dry_run, "messages_unknown": unknown, **findings})
    elif not dry_run:
        print("Repaired. The routers go on by themselves.")
        if unknown:
            print("Start the senders. Webhooks settle what had left; `messages resolve` the rest.")


def _repair_mail(db: "Database", *, dry_run: bool, assume_yes: bool) -> int:
    from sendtrail_sender.batches import give_up_all_due

    if count := give_up_all_due(db, dry_run=True):
        note(f"{count} messages are due, and may have left since the backup was made.")
        if not dry_run:
            confirm("Mark them `unknown`, so that none is sent twice?", assume_yes=assume_yes)
            return give_up_all_due(db)
    return count


def _repair_routing(
    db: "Database", settings: "Settings", since: datetime | None, *, dry_run: bool, assume_yes: bool
) -> dict[str, Any]:
    from sendtrail_ops.repair import repairing

    with repairing(db, settings, since) as work:
        with progress("Reading the topics", None) as advance:
            findings = work.examine(advance)
        lacking = sum(findings.lacking.values())
        note(f"{findings.on_topics} records are on the topics, and {findings.waiting} still wait.")
        note(f"{lacking} events since {plain(findings.since)} are on no topic, and to be routed.")
        by_tenant = {tenant or "no tenant": count for tenant, count in findings.lacking.items()}
        print_counts(by_tenant)
        if not dry_run:
            confirm("Rebuild the claims, and route those?", assume_yes=assume_yes)
            with progress("Sending", lacking) as advance:
                work.mend(advance)
    return asdict(findings) | {"lacking": lacking}
