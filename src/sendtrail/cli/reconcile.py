from datetime import datetime, timedelta
from typing import Annotated, Any

import typer

from sendtrail.cli.calling import calling
from sendtrail.cli.jobs import run_to_end
from sendtrail.cli.options import Json, Yes, time_option
from sendtrail.cli.output import confirm, note, plain, print_counts, print_json
from sendtrail.errors import SendtrailError
from sendtrail.operations import jobs, recovery
from sendtrail.operations.caller import Context
from sendtrail.operations.operation import Request
from sendtrail.operations.recovery_jobs import Reconcile, StartBackfill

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
    with calling() as context:
        run = _Run(context, dry_run=dry_run, assume_yes=yes)
        result = run.backfill(since, webhook, route=route) if since else run.recover()
    if as_json:
        print_json(result)
    if run.failure:
        raise SendtrailError(run.failure)


class _Run:
    """A dry run counts, the person is asked, and a second job does the work."""

    def __init__(self, context: Context, *, dry_run: bool, assume_yes: bool) -> None:
        self._context, self._dry_run, self._assume_yes = context, dry_run, assume_yes
        self.failure: str | None = None

    def recover(self) -> dict[str, Any]:
        context, start = self._context, recovery.start_reconciliation
        found = done = self._finish(start(context, Reconcile(dry_run=True)), "Checking")
        total, retrying = found["missing"], found["retrying"]
        note(f"{total} events are missing, of which Resend is still retrying {retrying}.")
        if self._may_go_ahead(total, "Bring them back?"):
            done = self._finish(start(context, Reconcile(scan=False)), "Recovering")
            note(f"{max(0, total - done['remaining'] - done['expired'])} are back.")
        state = recovery.get_completeness(context, Request())
        note(f"The archive is complete up to {plain(state.complete_until)}.")
        for span in state.unprovable:
            note(
                f"  Unprovable ({span.cause}): {plain(span.since)} to {plain(span.until or 'now')}"
            )
        return {
            "missing": total,
            "retrying": retrying,
            "remaining": done["remaining"],
            "expired": done["expired"],
            "complete_until": state.complete_until,
            "unprovable": state.unprovable,
        }

    def backfill(self, since: datetime, webhook: str | None, *, route: bool) -> dict[str, Any]:
        fields = {"since": since, "webhook": webhook, "route": route, "dry_run": True}
        counting = recovery.start_backfill(self._context, StartBackfill.parse(fields))
        found = done = self._finish(counting, "Checking")
        total, lost = found["events"], found["left_to_reconciler"]
        if lost:
            note(f"{lost} later events are missing too. The reconciler brings those back.")
        note(f"{total} events to {'archive and route' if route else 'archive, but not to route'}.")
        print_counts(by_type := dict(sorted(found["by_type"].items())))
        if self._may_go_ahead(total, "Fetch them?"):
            note("If this is interrupted, the same command goes on with the rest.")
            plan = recovery.RunBackfill(id=counting.job.id)
            done = self._finish(recovery.run_backfill(self._context, plan), "Fetching")
            note(f"Fetched {done['fetched']}. Our webhook already has {done['doubles']} more.")
        if self.failure:
            causes = [plain(f"{id_}: {cause}") for id_, cause in done["failures"].items()]
            self.failure = "\n".join([self.failure, *causes[:_SHOWN_FAILURES]])
        planned = {"events": total, "by_type": by_type, "seconds": self._duration(total)}
        outcome = {name: done[name] for name in ("fetched", "doubles", "failed", "failures")}
        return planned | {"left_to_reconciler": lost} | outcome

    def _finish(self, started: jobs.JobChange, description: str) -> dict[str, Any]:
        """Return the job's result. One that fell short has a result too, and fails afterwards."""
        try:
            return run_to_end(self._context, started.job, description).result
        except SendtrailError:
            job = jobs.get_job(self._context, jobs.JobId(id=started.job.id))
            if job.state != "failed" or job.error != job.result.get("problem"):
                raise
            self.failure = job.error
            return job.result

    def _duration(self, events: int) -> timedelta:
        return timedelta(seconds=events / self._context.settings.reconcile_rate)

    def _may_go_ahead(self, events: int, question: str) -> bool:
        if not events:
            return False
        rate = self._context.settings.reconcile_rate
        note(f"At {rate:g} requests a second that takes at least {plain(self._duration(events))}.")
        if not self._dry_run:
            confirm(question, assume_yes=self._assume_yes)
        return not self._dry_run
