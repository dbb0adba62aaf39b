import sys
from itertools import islice
from typing import Annotated, Any

import typer

from sendtrail.cli.options import Json
from sendtrail.cli.output import note, plain, print_json
from sendtrail.domain.routing.tail import Tail
from sendtrail.infra.environment import load_settings
from sendtrail.infra.kafka.topics import Topics


def tail(
    tenant: Annotated[
        str | None, typer.Argument(help="Without one: every tenant, unrouted and dead.")
    ] = None,
    unrouted: Annotated[bool, typer.Option("--unrouted", help="The unrouted topic.")] = False,
    dead: Annotated[bool, typer.Option("--dead", help="The dead topic.")] = False,
    route: Annotated[str | None, typer.Option(help="A named route's topic.")] = None,
    from_start: Annotated[
        bool, typer.Option("--from-start", help="Begin with what the topics already hold.")
    ] = False,
    stored: Annotated[
        bool, typer.Option("--stored", help="Print what the topics hold, and exit.")
    ] = False,
    limit: Annotated[int | None, typer.Option(min=1, help="Exit after this many.")] = None,
    as_json: Json = False,
) -> None:
    """Watch routed events live."""
    settings = load_settings()
    topics = Topics(settings)
    choices = {topics.unrouted: unrouted, topics.dead: dead}
    if tenant:
        choices[topics.of_tenant(tenant)] = True
    if route:
        choices[topics.of_route(route)] = True
    chosen = [topic for topic, is_chosen in choices.items() if is_chosen]

    def wanted(topic: str) -> bool:
        if chosen:
            return topic in chosen
        return topic in choices or topic.startswith(topics.tenant_prefix)

    watch = Tail(settings, wanted)
    records = watch.stored() if stored else watch.live(from_start=from_start, on_notice=note)
    show = print_json if as_json else _print_record
    for record in islice(records, limit):
        show(record)
        sys.stdout.flush()


def _print_record(record: dict[str, Any]) -> None:
    whose = f"({record['reason']})" if record["reason"] else record["tenant"]
    print(
        f"{plain(record.get('received_at')):20}  {plain(record['event_id'])}  "
        f"{plain(record.get('type')):22}  {plain(whose):12}  {plain(record.get('recipients'))}"
        + ("  (replay)" if record.get("replay_id") else "")
    )
