import sys
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any

import typer

from sendtrail.cli.options import Json
from sendtrail.cli.output import note, plain, print_columns, print_email, print_json
from sendtrail.infra.environment import load_settings
from sendtrail.infra.logs import configure_logs
from sendtrail.infra.service import sandbox_endpoint_url
from sendtrail.sandbox.server import serve
from sendtrail.sandbox.simulation import (
    received_by_endpoint,
    require_sandbox,
    sent_mail,
    set_switches,
)

app = typer.Typer()

Drop = Annotated[
    float | None, typer.Option(min=0, max=1, help="Share of events that are lost on the way.")
]
Repeat = Annotated[float | None, typer.Option(min=0, max=1, help="Share of events sent twice.")]
Delay = Annotated[float | None, typer.Option(min=0, help="Seconds that each event is held back.")]
Reorder = Annotated[float | None, typer.Option(min=0, help="And up to this many more, at random.")]


@app.command("set")
def set_(
    drop: Drop = None,
    drop_replays: Annotated[
        float | None, typer.Option(min=0, max=1, help="Share of replays that are lost.")
    ] = None,
    repeat: Repeat = None,
    delay: Delay = None,
    reorder: Reorder = None,
    speed: Annotated[
        float | None, typer.Option(min=1, help="How much sooner retries come and things expire.")
    ] = None,
    rate_limit: Annotated[int | None, typer.Option(min=1, help="API requests a second.")] = None,
    fail_sends: Annotated[
        float | None, typer.Option(min=0, max=1, help="Share of sends that get a 503.")
    ] = None,
    lose_answers: Annotated[
        float | None, typer.Option(min=0, max=1, help="Share of sends whose answer is lost.")
    ] = None,
    latency: Annotated[float | None, typer.Option(min=0, help="Seconds that a send takes.")] = None,
    over_quota: Annotated[bool | None, typer.Option(help="Refuse sends for the quota.")] = None,
    endpoint_status: Annotated[
        int | None, typer.Option(min=200, max=599, help="What the sandbox's endpoint answers.")
    ] = None,
    endpoint_latency: Annotated[
        float | None, typer.Option(min=0, help="Seconds that the endpoint takes to answer.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Set switches for all events from now on, and show them."""
    changes = given_options(drop=drop, drop_replays=drop_replays, repeat=repeat, delay=delay)
    changes |= given_options(reorder=reorder, speed=speed, rate_limit=rate_limit, latency=latency)
    changes |= given_options(
        fail_sends=fail_sends, lose_answers=lose_answers, over_quota=over_quota
    )
    changes |= given_options(endpoint_status=endpoint_status, endpoint_latency=endpoint_latency)
    switches = set_switches(load_settings(), changes)
    if as_json:
        print_json(switches)
    else:
        print_columns([(name.replace("_", " "), value) for name, value in switches.items()])


@app.command()
def mail(
    limit: Annotated[int, typer.Option(min=1, max=100, help="The last this many.")] = 5,
    as_json: Json = False,
) -> None:
    """Show the emails that were sent to the stand-in, as rendered."""
    if not (emails := sent_mail(load_settings(), limit)):
        note("No email has been sent since the sandbox started.")
    for email in reversed(emails):
        if as_json:
            print_json(email)
        else:
            print(f"--- {email['id']}")
            print_email(email)


@app.command()
def endpoint(
    limit: Annotated[int, typer.Option(min=1, max=1000, help="Begin with the last this many.")] = 5,
    follow: Annotated[bool, typer.Option(help="Go on until Ctrl-C.")] = True,
    as_json: Json = False,
) -> None:
    """Print what the sandbox's own endpoint receives by push."""
    settings = load_settings()
    require_sandbox(settings)
    note(f"What {sandbox_endpoint_url(settings)} receives{', until Ctrl-C' if follow else ''}:")
    with suppress(KeyboardInterrupt):
        for request in received_by_endpoint(settings, limit, follow=follow):
            if as_json:
                print_json(request)
            else:
                _print_request(request)
            sys.stdout.flush()


def _print_request(request: dict[str, Any]) -> None:
    print(f"--- {plain(datetime.fromisoformat(request['at']))}, answered {request['status']}")
    for name, value in request["headers"].items():
        if name.startswith("svix-"):
            print(plain(f"{name}: {value}"))
    print(plain(request["body"]))


@app.command("serve", hidden=True)
def serve_() -> None:
    """Run the stand-in, as `up` does."""
    configure_logs("stand-in")
    serve(load_settings())


def given_options(**options: float | None) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
