"""Printing the settings that the reader of a tenant's or a route's topic needs."""

from typing import Annotated

import typer

from sendtrail.cli.output import note, plain, print_json
from sendtrail.domain.tenants.handover import Credentials

CloseCluster = Annotated[
    bool,
    typer.Option("--close-cluster", help="End allow.everyone.if.no.acl.found for all accounts."),
]


def print_handover(heading: str, handover: Credentials, *, as_json: bool) -> None:
    """Print a properties file that kcat and other librdkafka clients take as it is."""
    if as_json:
        print_json(handover)
        return
    print(f"# {plain(heading)}")
    kafka = handover.kafka or {}
    for name, value in kafka.items():
        print(f"{name}={value}")
    if "sasl.password" in kafka:
        print("# The password is shown only this once. librdkafka must be 2.6.1 or later.")
        print("# Kafka's Java client also needs:")
        print(
            "#sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required "
            f'username="{kafka["sasl.username"]}" password="{kafka["sasl.password"]}";'
        )
    for text in handover.notes:
        note(plain(text).replace("`close_cluster`", "--close-cluster"))
    if handover.acls_to_make:
        note("Make an account yourself, add its sasl settings, and give it these ACLs and no more:")
        note("\n".join(f"  kafka-acls.sh {options}" for options in handover.acls_to_make))
