from datetime import datetime
from typing import Annotated, NamedTuple

import typer

from sendtrail.cli.options import DryRun, Json, Yes, time_option
from sendtrail.cli.output import confirm, note, plain, print_counts, print_json, progress
from sendtrail.domain.sending.batches import give_up_all_due
from sendtrail.domain.sending.restoring import note_restore
from sendtrail.errors import SendtrailError
from sendtrail.infra.database import Database
from sendtrail.infra.environment import load_settings
from sendtrail.infra.migrations import connect_migrated
from sendtrail.infra.settings import Settings
from sendtrail.operations.repair.examining import examine
from sendtrail.operations.repair.mail import require_stopped_senders
from sendtrail.operations.repair.mending import mend

_TOO_OLD = (
    "are older than their topics' retention, so it is unknown whether they were routed. "
    "They are left alone, and `replay` can send them."
)
_DISPUTED = (
    "A domain changed owner or a tenant was merged after the backup, so some events would go to "
    "the wrong tenant. Restore the backup again, and repeat those changes with --as-of before "
    "you start the archiver. Or correct the archive yourself, and add --despite-tenants."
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
        bool,
        typer.Option("--despite-tenants", help="Go on though some events' tenant is in doubt."),
    ] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Bring the database and the topics back into step, after a restore or moved offsets."""
    asked, settings = _Asked(dry_run, yes, despite_tenants), load_settings()
    with connect_migrated(settings) as db:
        unknown = 0 if routing_only else _repair_mail(db, asked)
        findings = _repair_routing(db, settings, since, asked)
    if as_json:
        print_json({"repaired": not dry_run, "messages_unknown": unknown, **findings})
    elif not dry_run:
        print(
            f"Repaired. {findings['on_topics']:,} events are marked as routed, and "
            f"{findings['lacking']:,} were handed to the router, which resumes by itself."
        )
        if unknown:
            print(
                f"{unknown:,} messages are now `unknown`. Start the senders: those that had been "
                "sent are updated by their webhooks. Decide the rest with `messages resolve`."
            )


def _repair_mail(db: Database, asked: _Asked) -> int:
    if count := give_up_all_due(db, dry_run=True):
        note(f"{count:,} messages are waiting, but may have been sent since the backup.")
        if not asked.dry_run:
            require_stopped_senders(db)
            question = f"Mark these {count:,} as `unknown`, so that none is sent twice?"
            confirm(question, assume_yes=asked.yes)
            count = give_up_all_due(db)
    if not asked.dry_run:
        note_restore(db)
    return count


def _repair_routing(
    db: Database, settings: Settings, since: datetime | None, asked: _Asked
) -> dict[str, int]:
    with db.transaction():
        with progress("Reading the topics", None) as advance:
            found = examine(db, settings, since, advance)
        note(f"{found.on_topics:,} events are already on their topics.")
        note(f"{found.waiting:,} events are waiting for the router, which will route them.")
        lacking = _tell(found.lacking, "are in the archive, but missing from their topics.")
        too_old = _tell(found.too_old, _TOO_OLD) if found.too_old else 0
        for topic, tenant in found.disputed:
            note(plain(f"{topic} has events that the archive now gives to {tenant}."))
        if found.disputed and not asked.despite_tenants:
            raise SendtrailError(_DISPUTED)
        if not asked.dry_run:
            question = (
                f"Mark {found.on_topics:,} events as already routed, "
                f"and route the {lacking:,} that are missing from their topics?"
            )
            confirm(question, assume_yes=asked.yes)
            with progress("Sending", lacking) as advance:
                mend(db, settings, found, advance)
    return {
        "on_topics": found.on_topics,
        "waiting": found.waiting,
        "lacking": lacking,
        "too_old": too_old,
    }


def _tell(by_tenant: dict[str, int], what: str) -> int:
    note(f"{(total := sum(by_tenant.values())):,} events {what}")
    print_counts({tenant or "no tenant": count for tenant, count in by_tenant.items()})
    return total
