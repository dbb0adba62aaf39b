from contextlib import closing
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Annotated, Literal

import typer

from sendtrail.cli.connecting import connected
from sendtrail.cli.options import DryRun, Json, Limit, Tenant, Yes, time_option
from sendtrail.cli.output import (
    confirm,
    note,
    plain,
    print_counts,
    print_json,
    print_listing,
    progress,
)
from sendtrail.domain.gaps.store import (
    Filter,
    count_gaps,
    dismiss_gaps,
    list_gaps,
    list_slos,
    set_tenant_slo,
)
from sendtrail.domain.recovery.diagnosis import ask
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.errors import SendtrailError
from sendtrail.infra.consuming.positions import is_stale, read_watermark
from sendtrail.infra.database import Database
from sendtrail.infra.durations import parse_duration
from sendtrail.resend.client import Resend
from sendtrail.resend.rate_limiter import background_limiter

app = typer.Typer()

Kind = Annotated[
    Literal["no_outcome", "no_sent", "delayed"] | None, typer.Option(help="Only this kind.")
]
Diagnosis = Annotated[
    Literal["mail_stuck", "event_lost", "canceled", "not_found", "unclear"] | None,
    typer.Option(help="Only those with this diagnosis."),
]
EmailIds = Annotated[list[str] | None, typer.Option("--email-id", help="Repeatable.")]
Since = Annotated[datetime | None, time_option("Waiting since this or later")]
Until = Annotated[datetime | None, time_option("Waiting since before")]
_DIAGNOSED_AT_ONCE = 50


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
    with connected() as (db, _):
        _show(
            db,
            Filter(tenant or ALL_TENANTS, kind, diagnosis, email_ids, since, until),
            limit,
            as_json=as_json,
        )


@app.command()
def diagnose(
    tenant: Tenant = None,
    kind: Kind = None,
    email_ids: EmailIds = None,
    limit: Annotated[int, typer.Option(min=1, help="At most this many.")] = _DIAGNOSED_AT_ONCE,
    as_json: Json = False,
) -> None:
    """Ask Resend now whether the mail is stuck or its event is lost, for the oldest gaps."""
    chosen = Filter(tenant or ALL_TENANTS, kind, email_ids=email_ids)
    with connected() as (db, settings):
        emails = {gap["email_id"] for gap in list_gaps(db, limit, chosen)}
        with (
            closing(Resend(settings, background_limiter(db, settings))) as resend,
            progress("Emails", len(emails)) as advance,
        ):
            for email_id in emails:
                ask(db, resend, email_id)
                advance()
        _show(db, chosen, limit, as_json=as_json)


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
    asked = Filter(tenant or ALL_TENANTS, kind, diagnosis, email_ids, since, until)
    with connected() as (db, _):
        # One that opens while the question stands was not counted, and stays.
        chosen = replace(asked, opened_before=read_watermark(db, "gap-monitor"))
        counts = {kind: count for kind, count in count_gaps(db, chosen).items() if count}
        note(f"{sum(counts.values())} gaps to dismiss.")
        print_counts(counts)
        dismissed = 0
        if counts and not dry_run:
            confirm("Dismiss every open gap?", assume_yes=yes or asked != Filter(ALL_TENANTS))
            dismissed = dismiss_gaps(db, chosen)
    if as_json:
        print_json({"gaps": sum(counts.values()), "by_kind": counts, "dismissed": dismissed})
    elif dismissed:
        print(f"Dismissed {dismissed}.")


@app.command()
def slo(
    tenant: Annotated[str | None, typer.Argument(help="Without one, they are listed.")] = None,
    duration: Annotated[str | None, typer.Argument(help="Such as 5m, or `default`.")] = None,
    as_json: Json = False,
) -> None:
    """Set how long a tenant's sends may go without an outcome."""
    try:
        given = None if not duration or duration.lower() == "default" else parse_duration(duration)
    except ValueError as error:
        raise SendtrailError(f"{error}.") from None
    with connected() as (db, _):
        if tenant is not None and not tenants.find(db, [tenant]):
            raise SendtrailError(f"There is no tenant {tenant!r}. Add it first.")
        if tenant and duration:
            set_tenant_slo(db, tenant, given)
        rows = [row for row in list_slos(db) if tenant is None or row["tenant"] in (None, tenant)]
    empty = "The gap monitor has not run yet."
    print_listing(lambda _: rows, ["tenant", "slo"], limit=len(rows), as_json=as_json, empty=empty)


def _show(db: "Database", chosen: "Filter", limit: int | None, *, as_json: bool) -> None:

    columns = ["since", "kind", "tenant", "email_id", "recipient", "diagnosis", "last_event"]
    fetch = partial(list_gaps, db, chosen=chosen)
    print_listing(fetch, columns, limit=limit, as_json=as_json, empty="No open gap matches.")
    if is_stale(watermark := read_watermark(db, "gap-monitor")):
        reached = f"only up to {plain(watermark)}" if watermark else "nothing yet"
        note(f"The gap monitor is stopped or behind: it has judged {reached}.")
