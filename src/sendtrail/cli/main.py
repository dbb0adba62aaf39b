import logging
import sys

import typer

from sendtrail.cli import (
    dispatch,
    events,
    find,
    gaps,
    journeys,
    keys,
    messages,
    operating,
    reconcile,
    repair,
    replay,
    routes,
    sandbox,
    sign_ins,
    status,
    suppressions,
    tail,
    tenants,
    up,
    webhook,
)
from sendtrail.errors import SendtrailError

app = typer.Typer(
    help="Resend's webhooks on Kafka: nothing lost, nothing twice, nothing silent.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # They would print local variables, secrets among them.
)
app.command()(up.up)
app.command()(up.setup)
app.command()(status.status)
app.command()(operating.init)
app.command()(operating.run)
app.command()(operating.doctor)
app.command()(repair.repair)
app.command()(find.find)
app.command()(reconcile.reconcile)
app.command()(replay.replay)
app.command()(sandbox.simulate)
app.command()(tail.tail)
app.add_typer(events.app, name="events")
app.add_typer(gaps.app, name="gaps")
app.add_typer(tenants.app, name="tenants")
app.add_typer(routes.app, name="routes")
app.add_typer(webhook.app, name="webhook")
app.add_typer(keys.app, name="keys")
app.add_typer(journeys.app, name="journeys")
app.add_typer(messages.app, name="messages")
app.add_typer(dispatch.app, name="dispatch")
app.add_typer(suppressions.app, name="suppressions")
app.add_typer(sign_ins.app, name="sign-ins")
app.add_typer(sandbox.app, name="sandbox")


def main() -> None:
    # A command reports one cause, not the client's every attempt to reconnect.
    logging.getLogger().addHandler(logging.NullHandler())
    try:
        app(prog_name="sendtrail")
    except (SendtrailError, OSError, UnicodeError) as error:
        sys.exit(f"Error: {error}")
    except Exception as error:
        import psycopg

        if not isinstance(error, psycopg.Error):
            raise
        sys.exit(f"Error: Postgres: {error}")
