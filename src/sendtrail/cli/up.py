import time
from contextlib import suppress
from typing import Annotated

import typer

from sendtrail.cli.milestones import Milestones
from sendtrail.cli.output import note, print_columns
from sendtrail.cli.setup import InstallYes
from sendtrail.domain.access.sign_ins import issue_link
from sendtrail.domain.health.services import SERVICES
from sendtrail.infra.database import connect
from sendtrail.infra.environment import given_variables
from sendtrail.infra.invocation import command
from sendtrail.infra.service import on_stop_signals, sandbox_endpoint_url, sender_url, webhook_url
from sendtrail.local.first_try import sample_request, sample_sdk_call
from sendtrail.local.stack import Stack, running_stack


def up(
    port: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=65_500,
            help="The gateway's port, 8700 by default; the others follow it. 0 picks free ones.",
        ),
    ] = None,
    yes: InstallYes = False,
) -> None:
    """Run everything on this machine, on loopback, until Ctrl-C."""
    _interrupt_once()
    with (
        suppress(KeyboardInterrupt),
        running_stack(given_variables(), port, assume_yes=yes, on_step=note) as stack,
    ):
        _welcome(stack)
        milestones = Milestones(stack)
        while True:
            stack.supervisor.tend()
            milestones.announce_new()
            time.sleep(0.25)


def _interrupt_once() -> None:
    """Make the first stop signal interrupt, at any step, and let none cut the draining short."""
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        if not interrupted:
            interrupted = True
            raise KeyboardInterrupt

    on_stop_signals(interrupt)


def _welcome(stack: Stack) -> None:

    settings = stack.settings
    if settings.mode == "sandbox":
        print(
            "\nSendtrail is ready, as a SANDBOX: no Resend secret is set, so it plays sample "
            "traffic.\nTo go live, set RESEND_WEBHOOK_SECRET and start again. That gives a "
            "separate, clean installation.\n"
        )
        if (settings.data_dir / "live").exists():
            print("Your LIVE installation is NOT running: this sandbox turns real webhooks away.\n")
    else:
        print("\nSendtrail is ready, and LIVE. Point Resend at the gateway, through HTTPS.\n")
        if not settings.can_call_resend:
            print("Set RESEND_API_KEY too, or else events that get lost are not fetched back.\n")
    with connect(settings) as db:
        sign_in = issue_link(db, settings, "owner", "admin")
    places = [
        ("Console", sign_in),
        ("Gateway", webhook_url(settings)),
        ("Send API", sender_url(settings)),
        *([("Resend stand-in", settings.resend_access()[0])] if settings.mode == "sandbox" else []),
        ("Kafka", settings.kafka["bootstrap.servers"]),
        *((f"Metrics: {name}", stack.ports.metrics_url(name)) for name in SERVICES),
        ("Logs", stack.supervisor.logs),
    ]
    print_columns(places, indent="  ")
    suggestions = ["tail", "events list", "gaps list", "status"]
    if settings.mode == "sandbox":
        suggestions.extend(["simulate --emails 1000 --drop 0.01", "tenants add acme"])
    print("\nTry these in another terminal:")
    for suggestion in suggestions:
        print(f"  {command(*suggestion.split(), data_dir=settings.data_dir)}")
    if settings.mode == "sandbox":
        print("\nSend an email with Resend's own SDK, or fire a journey. Repeat it, and then see")
        print("that only one went out:")
        print(f"  {sample_sdk_call(settings)}")
        print(f"  {sample_request(settings)}")
        print(f"  {command('sandbox', 'mail', data_dir=settings.data_dir)}")
        print("\nPush a tenant's events to the sandbox's own endpoint, and open its portal:")
        for words in (
            ["endpoints", "add", "acme", sandbox_endpoint_url(settings)],
            ["sandbox", "endpoint"],
            ["portal", "link", "acme"],
        ):
            print(f"  {command(*words, data_dir=settings.data_dir)}")
        print("To make that endpoint fail, run `sandbox set --endpoint-status 500`.")
    print("\nCtrl-C stops everything.\n", flush=True)
