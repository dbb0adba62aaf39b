import textwrap
from dataclasses import asdict
from typing import Annotated, Literal

import typer

from sendtrail.cli.options import Json
from sendtrail.cli.output import note, plain, print_columns, print_json
from sendtrail.errors import SendtrailError


def init(
    only_print: Annotated[
        bool,
        typer.Option("--print", help="Only list the topics, ACLs and grants, for others to make."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Create or migrate the tables and topics."""
    from sendtrail.infra.environment import load_settings
    from sendtrail.operations.init import initialise

    if only_print:
        _print_needs(as_json=as_json)
        return
    result = asdict(initialise(load_settings()))
    if as_json:
        print_json(result)
        return
    acls, changes = result.pop("acls_to_make"), result.pop("changes_to_make")
    print_columns([(name.replace("_", " "), value) for name, value in result.items()])
    if acls:
        note("Kafka lets us make no ACLs. To keep others out of the topics, make these:")
        note("\n".join(f"  kafka-acls.sh {options}" for options in acls))
    if changes:
        note("Kafka did not let us change these topics, which can lose events until you do:")
        note("\n".join(f"  {change}" for change in changes))


def _print_needs(*, as_json: bool) -> None:
    from sendtrail.infra.environment import load_settings
    from sendtrail.operations.needs import list_needs

    for number, (remark, needs) in enumerate(list_needs(load_settings()).items()):
        if as_json:
            for need in needs:
                print_json(need)
        else:
            print("\n" * bool(number) + remark, *(need["command"] for need in needs), sep="\n")


def doctor(as_json: Json = False) -> None:
    """Check the set-up and the health, here and at Resend. Exits with 1 if a check fails."""
    from sendtrail.infra.environment import load_settings
    from sendtrail.operations.doctor import examine

    failed = False
    for finding in examine(load_settings()):
        failed |= finding.result == "failed"
        if as_json:
            print_json(asdict(finding))
        else:
            print(f"{finding.result}: {finding.check}: {plain(finding.detail)}")
            print(textwrap.indent(f"{finding.cure}\n", "  ") if finding.cure else "", end="")
    if failed:
        raise typer.Exit(1)


def run(
    service: Annotated[
        Literal["gateway", "archiver", "router", "gap-monitor", "reconciler", "sender", "console"],
        typer.Argument(),
    ],
) -> None:
    """Run one service until SIGTERM or Ctrl-C."""
    import structlog

    from sendtrail.domain.health.services import run_service
    from sendtrail.infra.environment import load_settings
    from sendtrail.infra.logs import configure_logs

    configure_logs(service)
    try:
        run_service(service, load_settings())
    except Exception as error:
        surprise = not isinstance(error, SendtrailError)
        structlog.get_logger().critical("cannot_run", error=str(error), exc_info=surprise)
        raise typer.Exit(1) from None
