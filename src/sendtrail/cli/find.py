from typing import Annotated

import typer

from sendtrail.cli.calling import calling
from sendtrail.cli.options import Json, Since, Subject, Tenant, Until
from sendtrail.cli.output import note, plain, print_columns, print_json, print_table
from sendtrail.errors import SendtrailError
from sendtrail.infra.encoding import as_dict
from sendtrail.operations import search as searching
from sendtrail.operations.history import (
    MOST_LINES,
    GetAddressHistory,
    History,
    Mail,
    get_address_history,
)
from sendtrail.operations.timeline import EmailId, Timeline, get_email


def find(
    search: Annotated[
        str,
        typer.Argument(help="An address, its start or domain, an id, or an idempotency key."),
    ],
    subject: Subject = "",
    tenant: Tenant = None,
    since: Since = None,
    until: Until = None,
    as_json: Json = False,
) -> None:
    """Say what happened to an email, or to the mail for an address. Filters narrow the latter."""
    filters = {"subject": subject, "tenant": tenant, "since": since, "until": until}
    answers: list[History | Timeline] = []
    with calling() as context:
        found = searching.search(context, searching.Search.parse({"q": search}))
        for hit in found.hits:
            if hit.kind == "address":
                request = GetAddressHistory.parse(
                    filters | {"address": hit.id, "limit": MOST_LINES}
                )
                answers.append(get_address_history(context, request))
            elif name := hit.id if hit.message else hit.email_id:
                answers.append(get_email(context, EmailId(id=name)))
            else:
                raise SendtrailError("That event belongs to no email. `events show` shows it.")
    if not answers:
        raise SendtrailError(f"No id, key or address matches {plain(search)}.")
    for answer in answers:
        if as_json:
            print_json(answer)
        elif isinstance(answer, History):
            _print_history(answer)
        else:
            _print_timeline(answer)
    if found.next:
        note("More addresses match. Type more of the one that you mean.")


def _print_history(found: History) -> None:
    print(f"Mail for {plain(found.address)}")
    if cause := found.suppression:
        print(f"Suppressed since {plain(cause.since)}: {plain(cause.reason)}.\n")
    if found.mail:
        rows = [
            as_dict(m) | {"id": m.email_id or m.message_id or m.event_id, "reason": _reason(m)}
            for m in found.mail
        ]
        print_table(rows, ["at", "outcome", "reason", "tenant", "id", "subject"])
    else:
        print(f"No mail for {plain(found.address)} matches.")
    if found.older_than:
        note(f"There is more. Add --until {found.older_than.isoformat()}")
    until = found.completeness and found.completeness.complete_until
    note(
        f"The archive is proven complete up to {plain(until)}."
        if until
        else "Not checked against Resend."
    )


def _reason(mail: Mail) -> str | None:
    if mail.gap:
        return f"open gap: {mail.gap.diagnosis or mail.gap.kind}"
    return "dismissed gap" if mail.gap_dismissed_at else mail.reason or mail.detail


def _print_timeline(found: Timeline) -> None:
    facts = [("subject", found.subject), ("from", found.sender), ("tenant", found.tenant)]
    ids = [("email", found.email_id), ("message", found.message and found.message.id)]
    print_columns([*facts, *ids, *found.outcomes.items()])
    print()
    rows = [as_dict(entry) | {"detail": entry.detail or entry.link} for entry in found.entries]
    print_table(rows, ["at", "what", "recipients", "event_id", "detail"])
    for gap in found.gaps:
        print(f"A gap is open for {plain([gap.recipient, gap.kind, gap.diagnosis])}.")
    print()
