from dataclasses import asdict
from datetime import datetime
from typing import Annotated

import typer

from sendtrail.cli.connecting import connected
from sendtrail.cli.deleting import confirm_deletion
from sendtrail.cli.options import DeleteData, FormatChoice, Json, Limit, Yes, time_option
from sendtrail.cli.output import note, plain, print_json, print_listing
from sendtrail.cli.replay import carry_out
from sendtrail.domain.routing.replay import plan_replay
from sendtrail.domain.routing.replay_store import Selection
from sendtrail.infra.kafka.topics import Topics
from sendtrail.operations.tenants import (
    Handover,
    add_tenant,
    disown_domain,
    list_tenants,
    remove_tenant,
    rotate_tenant,
)

app = typer.Typer()

Name = Annotated[str, typer.Argument(help="The value of the tenant's tag.")]
AsOf = Annotated[datetime | None, time_option("After a restore, when its domains had changed")]


@app.command()
def add(
    name: Name,
    domains: Annotated[
        list[str] | None, typer.Option("--domain", help="A domain that it owns. Repeatable.")
    ] = None,
    format: FormatChoice = None,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Empty the topic and refill it from the archive.")
    ] = False,
    close_cluster: Annotated[
        bool,
        typer.Option(
            "--close-cluster", help="End allow.everyone.if.no.acl.found for all accounts."
        ),
    ] = False,
    as_of: AsOf = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Make a tenant's topic and account, and print its settings."""
    with connected() as (db, settings):
        if rebuild:
            topic = Topics(settings).of_tenant(name)
            confirm_deletion(db, settings, topic, tenant=name, assume_yes=yes)
        handover = add_tenant(
            db,
            settings,
            name,
            domains=domains or [],
            format=format,
            empty_topic=rebuild,
            close_cluster=close_cluster,
            as_of=as_of,
        )
        _print_handover(handover, as_json=as_json)
        if rebuild:
            carry_out(db, settings, plan_replay(db, Selection(tenant=name)), assume_yes=True)


@app.command("list")
def list_(limit: Limit = None, as_json: Json = False) -> None:
    """List the tenants, those that came on sight included."""
    with connected() as (db, settings):
        rows = [asdict(tenant) for tenant in list_tenants(db, settings)]
    columns = ["name", "format", "domains", "account", "removed"]
    empty = "There is no tenant yet."
    print_listing(lambda most: rows[:most], columns, limit=limit, as_json=as_json, empty=empty)


@app.command()
def rotate(name: Name, as_json: Json = False) -> None:
    """Replace a tenant's account, cutting off the old one's connections."""
    with connected() as (db, settings):
        _print_handover(rotate_tenant(db, settings, name), as_json=as_json)


@app.command()
def remove(
    name: Name,
    delete_data: DeleteData = False,
    as_of: AsOf = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Cut a tenant off, cancel its waiting mail, and route nothing more to it."""
    with connected() as (db, settings):
        if delete_data:
            topic = Topics(settings).of_tenant(name)
            confirm_deletion(db, settings, topic, tenant=name, assume_yes=yes)
        tenant, canceled = remove_tenant(db, settings, name, delete_data=delete_data, as_of=as_of)
    if as_json:
        removed = {"name": name, "closed_account": tenant.account, "topic_deleted": delete_data}
        print_json(removed | {"canceled_messages": canceled})
        return
    print(f"Removed {plain(name)}. Its topic is {'deleted' if delete_data else 'kept'}.")
    if canceled:
        print(f"Canceled {canceled} of its messages, which had not left.")
    if not tenant.account:
        note("It had no account of Sendtrail's making. Revoke any that you gave it.")


@app.command()
def disown(name: Name, domain: str, as_of: AsOf = None) -> None:
    """End a tenant's ownership of a domain, for events received from now on."""
    with connected() as (db, _):
        disown_domain(db, name, domain, as_of)


def _print_handover(handover: "Handover", *, as_json: bool) -> None:
    """Print a properties file that kcat and other librdkafka clients take as it is."""
    if as_json:
        print_json(asdict(handover))
        return
    print(f"# Tenant {plain(handover.name)} reads {handover.topic}, in {handover.format}.")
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
        note(text)
    if handover.acls_to_make:
        note("Make an account yourself, add its sasl settings, and give it these ACLs and no more:")
        note("\n".join(f"  kafka-acls.sh {options}" for options in handover.acls_to_make))
