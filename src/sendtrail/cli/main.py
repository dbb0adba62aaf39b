"""The command. Only the module of the subcommand that is asked for is loaded."""

import logging
import re
import sys
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from sendtrail.errors import RefusedError, SendtrailError

# Each is a module of this package, with a function of its name or else a typer `app`.
COMMANDS = {
    "up": "Run everything on this machine, until Ctrl-C.",
    "setup": "Install what `up` needs, without starting it.",
    "status": "Show the deployment's state.",
    "init": "Create or migrate the tables and topics.",
    "run": "Run one service until SIGTERM or Ctrl-C.",
    "doctor": "Check the set-up, here and at Resend.",
    "repair": "Mend routing after a restore or moved offsets.",
    "find": "Say what happened to an email, or to an address's mail.",
    "reconcile": "Bring back the events that the archive lacks.",
    "replay": "Send archived events through the router again.",
    "simulate": "Have a sandbox's stand-in play sample traffic.",
    "tail": "Watch routed events live.",
    "events": "Look into the archive.",
    "gaps": "Emails whose events are missing.",
    "rates": "Show delivery, bounce and complaint rates.",
    "reputation": "Rank tenants by bounces and complaints.",
    "tenants": "Tenants, their topics and their accounts.",
    "routes": "Named routes: a filter that feeds a topic of its own.",
    "endpoints": "URLs that get a tenant's events by signed push.",
    "unrouted": "Events that reached no tenant.",
    "webhook": "Our webhook at Resend.",
    "keys": "Keys for the HTTP API and the send API.",
    "journeys": "The emails that a trigger key sends.",
    "partials": "Layouts and partials that journeys share.",
    "senders": "What each tenant's journeys send as.",
    "messages": "What the send API has accepted.",
    "dispatch": "Holding mail back. The API goes on accepting it.",
    "suppressions": "Addresses that are not mailed.",
    "jobs": "Long work, such as replays, imports and erasures.",
    "activity": "List who changed what.",
    "sign-ins": "Who may use the console.",
    "portal": "Links to a tenant's portal.",
    "sandbox": "The sandbox's stand-in for Resend.",
}
# Pretty exceptions would print local variables, secrets among them.
_PLAIN: dict[str, Any] = {
    "add_completion": False,
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
}


class _Commands(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        settings["commands"] = {n: TyperCommand(n, help=text) for n, text in COMMANDS.items()}
        super().__init__(**settings)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in COMMANDS:
            self.commands[args[0]] = _load(args[0])
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        words = sys.argv[1:]
        try:
            return super().invoke(ctx)
        except RefusedError as refusal:
            raise SendtrailError(_spell_fields(str(refusal), self, words)) from None


def _load(name: str) -> Any:
    identifier = name.replace("-", "_")
    module, parent = import_module(f"sendtrail.cli.{identifier}"), typer.Typer(**_PLAIN)
    if hasattr(module, "app"):
        parent.add_typer(module.app, name=name, help=COMMANDS[name], no_args_is_help=True)
    else:
        parent.command(name)(getattr(module, identifier))
    return typer.main.get_group(parent).commands[name]


def _spell_fields(message: str, command: Any, words: list[str]) -> str:
    """An operation names a field as `since`. Here that is the option --since."""
    while words and words[0] in getattr(command, "commands", ()):
        command, words = command.commands[words[0]], words[1:]
    options = {p.name: p.opts[0] for p in command.params if p.opts[0].startswith("-")}
    return re.sub(r"`(\w+)`", lambda field: options.get(field[1], field[0]), message)


app = typer.Typer(cls=_Commands, no_args_is_help=True, **_PLAIN)


@app.callback()
def _sendtrail() -> None:
    """Resend's webhooks on Kafka: nothing lost, nothing twice, nothing silent."""


def main() -> None:
    # A command reports one cause, not the client's every attempt to reconnect.
    logging.getLogger().addHandler(logging.NullHandler())
    try:
        app(prog_name="sendtrail")
    except (SendtrailError, OSError, UnicodeError) as error:
        sys.exit(f"Error: {error}")
    except Exception as error:
        if not type(error).__module__.startswith("psycopg"):
            raise
        sys.exit(f"Error: Postgres: {error}")
