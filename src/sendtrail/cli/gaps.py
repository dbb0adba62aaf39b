from collections.abc import Iterator
from datetime import datetime
from typing import Annotated

import typer

from sendtrail.cli.calling import calling, print_pages
from sendtrail.cli.jobs import run_to_end
from sendtrail.cli.options import DryRun, Json, Limit, Tenant, Yes, time_option
from sendtrail.cli.output import (
    confirm,
    note,
    plain,
    print_counts,
    print_json,
    print_listing,
)
from sendtrail.domain.gaps import store
from sendtrail.infra.invocation import command
from sendtrail.operations import gaps
from sendtrail.operations.caller import Context
from sendtrail.operations.paging import all_rows
from sendtrail.operations.recovery import DiagnoseGaps, diagnose_gaps

app = typer.Typer()

Kind = Annotated[store.Kind | None, typer.Option(help="Only this kind.")]
Diagnosis = Annotated[store.Diagnosis | None, typer.Option(help="Only those with this diagnosis.")]
EmailIds = Annotated[list[str] | None, typer.Option("--email-id", help="Repeatable.")]
Since = Annotated[datetime | None, time_option("Waiting since this or later")]
Until = Annotated[datetime | None, time_option("Waiting since before")]


@app.command("list")
def list_(
    tenant: Tenant = None,
    kind: Kind = None,
    diagnosis: Diagnosis = None,
    email_ids: EmailIds = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """List the open gaps, oldest first."""
    chosen = _filter(tenant, kind, diagnosis, email_ids, since, until)
    with calling() as context:
        _show(context, chosen, limit, as_json=as_json)


@app.command()
def diagnose(
    tenant: Tenant = None,
    kind: Kind = None,
    email_ids: EmailIds = None,
    limit: Annotated[int, typer.Option(min=1, help="At most this many.")] = 50,
    as_json: Json = False,
) -> None:
    """Ask Resend now whether the mail is stuck or its event is lost, for the oldest gaps."""
    chosen = _filter(tenant, kind, None, email_ids, None, None)
    with calling() as context:
        started = diagnose_gaps(context, DiagnoseGaps.parse(chosen | {"limit": limit}))
        run_to_end(context, started.job, "Emails")
        _show(context, chosen, limit, as_json=as_json)


@app.command()
def dismiss(
    tenant: Tenant = None,
    kind: Kind = None,
    diagnosis: Diagnosis = None,
    email_ids: EmailIds = None,
    since: Since = None,
    until: Until = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """End gaps that will never close. With no filter it asks first."""
    chosen, outcome = _filter(tenant, kind, diagnosis, email_ids, since, until), None
    with calling() as context:
        count = gaps.count_gaps(context, asked := gaps.GapFilter.parse(chosen))
        note(f"{count.gaps} gaps to dismiss.")
        print_counts(count.by_kind)
        if count.gaps and not dry_run:
            confirm(
                f"Dismiss every open gap ({count.gaps:,})?", assume_yes=yes or bool(asked.given)
            )
            # One that opens while the question stands was not counted, and stays.
            counted = {
                "opened_before": count.judged_until,
                "counted": count.gaps,
                "counted_at": count.counted_at,
            }
            outcome = gaps.dismiss_gaps(context, gaps.DismissGaps.parse(chosen | counted))
    if as_json:
        dismissed = outcome.dismissed if outcome else 0
        print_json({"gaps": count.gaps, "by_kind": count.by_kind, "dismissed": dismissed})
    elif outcome:
        print(plain(outcome.summary()))
        undo = ("gaps", "restore", "--dismissed-at", outcome.dismissed_at.isoformat())
        note(f"To undo this, run:\n  {command(*undo, data_dir=context.settings.data_dir)}")


@app.command()
def dismissals(tenant: Tenant = None, limit: Limit = None, as_json: Json = False) -> None:
    """List when gaps were dismissed that still lack their event, the latest first."""
    request = gaps.ListDismissals.parse({"tenant": tenant})
    with calling() as context:

        def rows(most: int | None) -> Iterator[dict[str, object]]:
            # To the microsecond, as `restore` needs it.
            for row in all_rows(gaps.list_gap_dismissals, context, request, most):
                yield {"dismissed_at": row.dismissed_at.isoformat(), "gaps": row.gaps}

        empty = "No gap is dismissed."
        print_listing(rows, ["dismissed_at", "gaps"], limit=limit, as_json=as_json, empty=empty)


@app.command()
def restore(
    dismissed_at: Annotated[
        str | None, typer.Option(metavar="TIME", help="As `gaps dismissals` prints it.")
    ] = None,
    email_ids: EmailIds = None,
    tenant: Tenant = None,
    as_json: Json = False,
) -> None:
    """Undo a dismissal, so that its gaps are open again."""
    chosen = {"dismissed_at": dismissed_at, "email_ids": email_ids, "tenant": tenant}
    with calling() as context:
        outcome = gaps.restore_gaps(context, gaps.RestoreGaps.parse(chosen))
    if as_json:
        print_json(outcome)
    else:
        print(outcome.summary())


@app.command()
def slo(
    tenant: Annotated[str | None, typer.Argument(help="Without one, they are listed.")] = None,
    duration: Annotated[str | None, typer.Argument(help="Such as 5m, or `default`.")] = None,
    as_json: Json = False,
) -> None:
    """Set how long a tenant's sends may go without an outcome."""
    with calling() as context:
        if duration and duration.lower() == "default":
            gaps.reset_slo(context, gaps.TenantName.parse({"tenant": tenant}))
        elif duration:
            gaps.set_slo(context, gaps.SetSlo.parse({"tenant": tenant, "duration": duration}))
        rows = list(all_rows(gaps.list_slos, context, gaps.ListSlos.parse({"tenant": tenant})))
    empty = "The gap monitor has not run yet."
    print_listing(lambda _: rows, ["tenant", "slo"], limit=len(rows), as_json=as_json, empty=empty)


def _filter(*values: object) -> dict[str, object]:
    names = ("tenant", "kind", "diagnosis", "email_ids", "since", "until")
    return dict(zip(names, values, strict=True))


def _show(context: Context, chosen: dict[str, object], limit: int | None, *, as_json: bool) -> None:
    columns = ["since", "kind", "tenant", "email_id", "recipient", "diagnosis", "last_event"]
    request = gaps.ListGaps.parse(chosen)
    print_pages(gaps.list_gaps, context, request, columns, limit, as_json, "No open gap matches.")
    if (count := gaps.count_gaps(context, request)).stale:
        reached = f"only up to {plain(count.judged_until)}" if count.judged_until else "nothing yet"
        note(f"The gap monitor is stopped or behind: it has judged {reached}.")
