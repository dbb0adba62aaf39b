import time
from datetime import datetime
from typing import Annotated

import typer

from sendtrail.cli.calling import calling, print_pages
from sendtrail.cli.jobs import run_to_end
from sendtrail.cli.options import Json, Limit, Tags, Tenant, Yes, time_option
from sendtrail.cli.output import confirm, note, plain, print_fields, print_json, print_outcome
from sendtrail.errors import SendtrailError
from sendtrail.operations import endpoint_attempts, endpoints
from sendtrail.operations.endpoints import EndpointId, EndpointWithSecret, parse_headers

app = typer.Typer()

_TEST_SECONDS = 25  # An attempt ends after 15.

Id = Annotated[str, typer.Argument(metavar="ID")]
Description = Annotated[str | None, typer.Option(help="What it is for.")]
Types = Annotated[
    list[str] | None,
    typer.Option("--type", help="Only these, such as email.bounced or 'email.*'. Repeatable."),
]
Headers = Annotated[
    list[str] | None,
    typer.Option("--header", metavar="'NAME: VALUE'", help="Send this too. Repeatable."),
]
RateLimit = Annotated[int | None, typer.Option(help="The most requests a second. 0 is no limit.")]
Ordered = Annotated[
    bool | None, typer.Option(help="One event at a time, so that one that fails holds up the rest.")
]


@app.command()
def add(
    tenant: Annotated[str, typer.Argument(help="Or with --route, a named route.")],
    url: str,
    types: Types = None,
    tags: Tags = None,
    headers: Headers = None,
    description: Description = None,
    rate_limit: RateLimit = None,
    ordered: Ordered = None,
    since: Annotated[datetime | None, time_option("Begin with the archive's events from")] = None,
    route: Annotated[bool, typer.Option("--route", help="TENANT names a route.")] = False,
    as_json: Json = False,
) -> None:
    """Post a tenant's events to a URL from now on, and print the secret that signs them."""
    request = endpoints.AddEndpoint.parse(
        {"route" if route else "tenant": tenant, "url": url, "description": description}
        | {"types": types, "tags": tags, "headers": parse_headers(headers or [])}
        | {"rate_limit": rate_limit, "ordered": ordered, "since": since}
    )
    with calling() as context:
        _print_secret(endpoints.add_endpoint(context, request), as_json=as_json)


@app.command("list")
def list_(
    whose: Annotated[str | None, typer.Argument(metavar="[TENANT]", show_default=False)] = None,
    tenant: Tenant = None,
    route: Annotated[str | None, typer.Option(help="Only this named route's.")] = None,
    state: Annotated[str | None, typer.Option(help="Such as failing or disabled.")] = None,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """List the endpoints, with the state of each."""
    columns = ["id", "tenant", "route", "url", "state", "last_success_at", "retrying", "failed"]
    fields = {"tenant": whose or tenant, "route": route, "state": state}
    request, empty = endpoints.ListEndpoints.parse(fields), "No endpoint matches."
    with calling() as context:
        print_pages(endpoints.list_endpoints, context, request, columns, limit, as_json, empty)


@app.command()
def show(id_: Id, as_json: Json = False) -> None:
    """Show an endpoint's settings and state."""
    with calling() as context:
        print_fields(endpoints.get_endpoint(context, _named(id_)), as_json=as_json)


@app.command()
def update(
    id_: Id,
    url: Annotated[str | None, typer.Option(help="Its new address.")] = None,
    types: Types = None,
    tags: Tags = None,
    headers: Headers = None,
    description: Description = None,
    rate_limit: RateLimit = None,
    ordered: Ordered = None,
    as_json: Json = False,
) -> None:
    """Change an endpoint. Types, tags and headers replace those that it has; '' leaves none."""
    request = endpoints.UpdateEndpoint.parse(
        {"id": id_, "url": url, "description": description}
        | {"types": _given(types), "tags": _given(tags)}
        | {"headers": parse_headers(headers) if headers else None}
        | {"rate_limit": rate_limit, "ordered": ordered}
    )
    with calling() as context:
        print_outcome(endpoints.update_endpoint(context, request), as_json=as_json)


@app.command()
def disable(id_: Id, as_json: Json = False) -> None:
    """Stop posting to an endpoint. Its events wait."""
    with calling() as context:
        print_outcome(endpoints.disable_endpoint(context, _named(id_)), as_json=as_json)


@app.command()
def enable(id_: Id, as_json: Json = False) -> None:
    """Post to an endpoint again, beginning with all that it missed."""
    with calling() as context:
        print_outcome(endpoints.enable_endpoint(context, _named(id_)), as_json=as_json)


@app.command()
def delete(id_: Id, yes: Yes = False, as_json: Json = False) -> None:
    """Delete an endpoint, with its attempts and what it has yet to get."""
    with calling() as context:
        found = endpoints.get_endpoint(context, _named(id_))
        question = f"Delete the endpoint {found.url} of {found.tenant or found.route}?"
        confirm(plain(question), assume_yes=yes)
        print_outcome(endpoints.delete_endpoint(context, _named(id_)), as_json=as_json)


@app.command()
def secret(id_: Id, as_json: Json = False) -> None:
    """Print the secret that signs an endpoint's requests."""
    with calling() as context:
        found = endpoints.reveal_secret(context, _named(id_))
    if as_json:
        print_json(found)
    else:
        print(found.secret)


@app.command()
def rotate(
    id_: Id,
    expire_old: Annotated[
        bool, typer.Option("--expire-old", help="Stop signing with the old secret at once.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Print a new secret. For a day, requests are signed with the old one too."""
    request = endpoints.RotateSecret.parse({"id": id_, "expire_old": expire_old})
    with calling() as context:
        _print_secret(endpoints.rotate_secret(context, request), as_json=as_json)


@app.command()
def attempts(
    id_: Id,
    event_id: Annotated[str | None, typer.Option("--event", help="Only this event's.")] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only those that failed.")] = False,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """List an endpoint's attempts, the newest first."""
    columns = ["attempted_at", "event_id", "type", "number", "status", "duration_ms", "error"]
    fields = {"id": id_, "event_id": event_id, "failed": failed or None}
    request, empty = endpoint_attempts.ListAttempts.parse(fields), "No attempt matches."
    with calling() as context:
        operation = endpoint_attempts.list_attempts
        print_pages(operation, context, request, columns, limit, as_json, empty)


@app.command()
def failures(id_: Id, limit: Limit = None, as_json: Json = False) -> None:
    """List the events that an endpoint has refused and not yet taken."""
    columns = ["first_failed_at", "event_id", "state", "attempts", "next_attempt_at", "last_error"]
    request, empty = endpoint_attempts.ListFailures.parse({"id": id_}), "No event is failing."
    with calling() as context:
        operation = endpoint_attempts.list_failures
        print_pages(operation, context, request, columns, limit, as_json, empty)


@app.command()
def resend(
    id_: Id,
    event_id: Annotated[str | None, typer.Option("--event", help="This event.")] = None,
    failed: Annotated[bool, typer.Option("--failed", help="All that have failed.")] = False,
    since: Annotated[datetime | None, time_option("All received at or after")] = None,
    until: Annotated[datetime | None, time_option("With --since, only those before")] = None,
    as_json: Json = False,
) -> None:
    """Send one event, all failed ones or a span of time again."""
    if [event_id is not None, failed, bool(since or until)].count(True) != 1:
        raise SendtrailError("Give one of --event, --failed and --since.")
    with calling() as context:
        if event_id is not None:
            one = endpoint_attempts.ResendEvent.parse({"id": id_, "event_id": event_id})
            print_outcome(endpoint_attempts.resend_event(context, one), as_json=as_json)
        elif failed:
            print_outcome(endpoint_attempts.resend_failed(context, _named(id_)), as_json=as_json)
        else:
            span = endpoint_attempts.ResendSpan.parse({"id": id_, "since": since, "until": until})
            job = run_to_end(context, endpoint_attempts.resend_span(context, span).job, "Queueing")
            if as_json:
                print_json(job)
            else:
                print(f"Events queued for {plain(id_)}: {job.done:,}.")


@app.command("test")
def send_test(id_: Id, as_json: Json = False) -> None:
    """Send a test event, and show how it went. Exits with 1 unless the endpoint took it."""
    with calling() as context:
        event_id = endpoint_attempts.send_test_event(context, _named(id_)).event_id
        request = endpoint_attempts.ListAttempts.parse({"id": id_, "event_id": event_id})
        deadline = time.monotonic() + _TEST_SECONDS
        while not (made := endpoint_attempts.list_attempts(context, request).data):
            if time.monotonic() > deadline:
                raise SendtrailError("The test event has not been tried yet. Is a pusher running?")
            time.sleep(0.2)
    print_fields(made[0], as_json=as_json)
    if not made[0].succeeded:
        raise typer.Exit(1)


def _named(id_: str) -> EndpointId:
    return EndpointId.parse({"id": id_})


def _given(values: list[str] | None) -> list[str] | None:
    return list(filter(None, values)) if values else None


def _print_secret(endpoint: EndpointWithSecret, *, as_json: bool) -> None:
    if as_json:
        print_json(endpoint)
    else:
        note(f"{plain(endpoint.summary())} Its requests are signed with:")
        print(endpoint.secret)
