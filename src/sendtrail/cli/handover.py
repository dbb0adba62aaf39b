"""Printing the settings that the reader of a tenant's or a route's topic needs."""

from typing import Annotated

import typer

from sendtrail.cli.output import note, plain, print_json
from sendtrail.domain.tenants.client_files import properties_file
from sendtrail.domain.tenants.handover import Credentials

CloseCluster = Annotated[
    bool,
    typer.Option("--close-cluster", help="End allow.everyone.if.no.acl.found for all accounts."),
]


def print_handover(heading: str, handover: Credentials, *, as_json: bool) -> None:
    if as_json:
        print_json(handover)
        return
    print(properties_file(plain(heading), handover.kafka or {}))
    for text in handover.notes:
        note(plain(text).replace("`close_cluster`", "--close-cluster"))
    if handover.acls_to_make:
        note("Make an account yourself, add its sasl settings, and give it these ACLs and no more:")
        note("\n".join(f"  kafka-acls.sh {options}" for options in handover.acls_to_make))
