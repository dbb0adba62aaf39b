from dataclasses import asdict
from typing import Annotated

import typer

from sendtrail.cli.options import Json
from sendtrail.cli.output import note, print_columns, print_json
from sendtrail.infra.environment import load_settings
from sendtrail.operations.init import initialise
from sendtrail.operations.needs import list_needs


def init(
    only_print: Annotated[
        bool,
        typer.Option("--print", help="Only list the topics, ACLs and grants, for others to make."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Create or migrate the tables and topics."""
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
    for number, (remark, needs) in enumerate(list_needs(load_settings()).items()):
        if as_json:
            for need in needs:
                print_json(need)
        else:
            print("\n" * bool(number) + remark, *(need["command"] for need in needs), sep="\n")
