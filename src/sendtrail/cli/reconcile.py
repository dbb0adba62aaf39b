from collections import Counter
from contextlib import closing
from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Annotated, Any

import typer

from sendtrail.cli.connecting import connected
from sendtrail.cli.options import Json, Yes, time_option
from sendtrail.cli.output import confirm, note, plain, print_counts, print_json, progress
from sendtrail.domain.recovery import missing, on_demand
from sendtrail.domain.recovery.backfill import Backfill, Done
from sendtrail.domain.recovery.completeness import read_completeness
from sendtrail.domain.recovery.reconciler import EXPLANATIONS, Reconciler
from sendtrail.errors import SendtrailError
from sendtrail.infra.database import Database
from sendtrail.infra.settings import Settings

_SHOWN_FAILURES = 10


def reconcile(
    since: Annotated[datetime | None, time_option("Backfill the events created since")] = None,
    webhook: Annotated[
        str | None, typer.Option(metavar="ID", help="Backfill this webhook's history too.")
    ] = None,
    route: Annotated[
        bool, typer.Option("--route", help="Route what is backfilled, not only archive it.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only find and count.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Bring back the events that Resend lists and the archive lacks."""
    if not since and (webhook or route):
        raise SendtrailError("--webhook and --route are for a backfill, which needs --since.")
    with connected() as (db, settings), closing(Reconciler(db, settings)) as reconciler:
        run = _Run(db, settings, reconciler, dry_run=dry_run, assume_yes=yes)
        result = run.backfill(since, webhook, route=route) if since else run.recover()
    if as_json:
        print_json(result)
    if run.failure:
        raise SendtrailError(run.failure)


class _Run:
    def __init__(
        self,
        db: "Database",
        settings: "Settings",
        reconciler: "Reconciler",
        *,
        dry_run: bool,
        assume_yes: bool,
    ) -> None:
        self._db, self._settings, self._reconciler = db, settings, reconciler
        self._dry_run, self._assume_yes = dry_run, assume_yes
        self.failure: str | None = None

    def recover(self) -> dict[str, Any]:

        with progress("Pages of Resend's list", None) as advance:
            on_demand.find(self._db, self._reconciler, advance)
        found = missing.tally(self._db)
        total = remaining = found.to_fetch + found.retrying
        expired = 0
        note(f"{total} events are missing, of which Resend is still retrying {found.retrying}.")
        if self._may_go_ahead(total, "Bring them back?"):
            with progress("Recovering", total) as advance:
                remaining, expired = on_demand.recover(
                    self._db, self._reconciler, self._settings, advance
                )
            note(f"{total - remaining - expired} are back.")
            if expired:
                self.failure = f"Resend no longer has {expired} of the events."
            if remaining:
                obstacle = self._reconciler.obstacle()
                cause = EXPLANATIONS[obstacle] if obstacle else "The service goes on trying."
                self.failure = f"{remaining} events are still missing. {cause}"
        state = read_completeness(self._db)
        note(f"The archive is complete up to {plain(state.complete_until)}.")
        for span in state.unprovable:
            note(
                f"  Unprovable ({span.cause}): {plain(span.since)} to {plain(span.until or 'now')}"
            )
        return {
            "missing": total,
            "retrying": found.retrying,
            "remaining": remaining,
            "expired": expired,
            "complete_until": state.complete_until,
            "unprovable": list(map(asdict, state.unprovable)),
        }

    def backfill(self, since: datetime, webhook: str | None, *, route: bool) -> dict[str, Any]:

        job, done = Backfill(self._db, self._reconciler, self._settings), Done()
        with progress("Pages of Resend's list", None) as advance:
            job.plan(since, webhook, advance)
        if job.lost:
            note(f"{job.lost} later events are missing too. The reconciler brings those back.")
        total, fate = len(job.wanted), "archive and route" if route else "archive, but not to route"
        by_type = dict(sorted(Counter(event.type for _, event in job.wanted).items()))
        note(f"{total} events to {fate}.")
        print_counts(by_type)
        if self._may_go_ahead(total, "Fetch them?"):
            note("If this is interrupted, the same command goes on with the rest.")
            with progress("Fetching", total) as advance:
                done = job.run("fetched" if route else "backfill", advance)
            note(f"Fetched {done.fetched}. Our webhook already has {done.doubles} more.")
        if done.failures:
            causes = [f"{event_id}: {cause}" for event_id, cause in done.failures.items()]
            shown = "\n".join(map(plain, causes[:_SHOWN_FAILURES]))
            self.failure = f"{len(causes)} events could not be fetched.\n{shown}"
        planned = {"events": total, "by_type": by_type, "seconds": self._duration(total)}
        return planned | {"left_to_reconciler": job.lost} | asdict(done)

    def _duration(self, events: int) -> timedelta:
        return timedelta(seconds=events / self._settings.reconcile_rate)

    def _may_go_ahead(self, events: int, question: str) -> bool:
        if not events:
            return False
        rate = self._settings.reconcile_rate
        note(f"At {rate:g} requests a second that takes at least {plain(self._duration(events))}.")
        if not self._dry_run:
            confirm(question, assume_yes=self._assume_yes)
        return not self._dry_run
