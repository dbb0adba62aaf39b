from collections.abc import Mapping
from datetime import datetime
from functools import partial
from typing import Annotated

import typer

from sendtrail.cli.calling import calling, print_pages
from sendtrail.cli.deleting import confirm_deletion
from sendtrail.cli.handover import CloseCluster, print_handover
from sendtrail.cli.merging import merge
from sendtrail.cli.options import DeleteData, DryRun, FormatChoice, Json, Limit, Yes, time_option
from sendtrail.cli.output import (
    confirm,
    note,
    plain,
    print_columns,
    print_json,
    print_listing,
    print_outcome,
    print_table,
)
from sendtrail.cli.replay import follow
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.invocation import command
from sendtrail.operations import tenant_lists, tenant_removal, tenants
from sendtrail.operations.caller import Context
from sendtrail.operations.paging import PageRequest, all_rows
from sendtrail.operations.tenant_lists import TenantDetails
from sendtrail.operations.tenant_removal import CountedTenants, TenantsDeleted, TenantsRemoved

app = typer.Typer()
app.command()(merge)

Name = Annotated[str, typer.Argument(help="The value of the tenant's tag.")]
NameOrFilter = Annotated[str | None, typer.Argument(help="One tenant. For many, give a filter.")]
AsOf = Annotated[datetime | None, time_option("After a restore, when its domains had changed")]
Match = Annotated[
    str | None, typer.Option(metavar="PATTERN", help="Only names like this, such as 'test-*'.")
]
MadeSince = Annotated[datetime | None, time_option("Only tenants made at or after")]
MadeUntil = Annotated[datetime | None, time_option("Only tenants made before")]
Unconfirmed = Annotated[
    bool, typer.Option("--unconfirmed", help="The tenants that only a tag made.")
]
Removed = Annotated[bool, typer.Option("--removed", help="The tenants that were removed.")]


@app.command()
def add(
    name: Name,
    domains: Annotated[
        list[str] | None, typer.Option("--domain", help="A domain that it owns. Repeatable.")
    ] = None,
    move_domain: Annotated[
        bool, typer.Option("--move-domain", help="Take these domains from their owners.")
    ] = False,
    share_domain: Annotated[
        bool, typer.Option("--share-domain", help="Own these domains together with their owners.")
    ] = False,
    format: FormatChoice = None,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Empty the topic and refill it from the archive.")
    ] = False,
    close_cluster: CloseCluster = False,
    as_of: AsOf = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Make a tenant's topic and account, and print its settings."""
    request = tenants.AddTenant.parse(
        {"name": name, "format": format, "rebuild": rebuild, "close_cluster": close_cluster}
        | {"domains": domains, "move_domain": move_domain, "share_domain": share_domain}
        | {"as_of": as_of}
    )
    with calling() as context:
        if rebuild:
            _confirm_deletion(context, request, assume_yes=yes)
        try:
            handover = tenants.add_tenant(context, request)
        except RefusedError as refusal:
            if not (format and refusal.field == "format"):
                raise
            words = ("tenants", "add", name, "--format", format, "--rebuild")
            again = command(*words, data_dir=context.settings.data_dir)
            raise RefusedError(refusal.code, f"{refusal}\n  {again}") from None
        _print(handover, as_json=as_json)
        if handover.rebuild:
            follow(context, handover.rebuild)


@app.command("list")
def list_(
    unconfirmed: Unconfirmed = False,
    removed: Removed = False,
    match: Match = None,
    since: MadeSince = None,
    until: MadeUntil = None,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """List the tenants, and how many events their consumers have yet to read."""
    filters: dict[str, object] = {"match": match, "since": since, "until": until}
    filters |= {"confirmed": False, "removed": False} if unconfirmed else {}
    filters |= {"removed": True} if removed else {}
    request = tenant_lists.ListTenants.parse(filters | {"max_lag_age": 0})
    with calling() as context:
        rows = partial(all_rows, tenant_lists.list_tenants, context, request)
        print_listing(
            rows if as_json else lambda most: map(_row, rows(most)),
            ["name", "format", "domains", "account", "lag", "state"],
            limit=limit,
            as_json=as_json,
            empty="No tenant matches." if len(filters) > 3 or match else "There is no tenant yet.",
        )


@app.command()
def show(name: Name, as_json: Json = False) -> None:
    """Show a tenant, and the lag of each of its consumer groups."""
    request = tenant_lists.GetTenant.parse({"name": name, "max_lag_age": 0})
    with calling() as context:
        tenant = tenant_lists.get_tenant(context, request)
    if as_json:
        print_json(tenant)
        return
    print_columns([*_row(tenant).items(), ("topic", tenant.topic), ("made", tenant.created_at)])
    if tenant.groups:
        print()
        print_table(tenant.groups, ["name", "running", "lag", "exact"])


@app.command("confirm")
def confirm_(name: Name, as_json: Json = False) -> None:
    """Say that a tenant which a tag made is real, without giving it an account."""
    request = tenants.TenantName.parse({"name": name})
    with calling() as context:
        print_outcome(tenants.confirm_tenant(context, request), as_json=as_json)


@app.command()
def rotate(name: Name, close_cluster: CloseCluster = False, as_json: Json = False) -> None:
    """Replace a tenant's account, cutting off the old one's connections."""
    request = tenants.NewAccount.parse({"name": name, "close_cluster": close_cluster})
    with calling() as context:
        _print(tenants.rotate_tenant(context, request), as_json=as_json)


@app.command()
def disown(name: Name, domain: str, as_of: AsOf = None, as_json: Json = False) -> None:
    """End a tenant's ownership of a domain, for events received from now on."""
    request = tenants.DisownDomain.parse({"name": name, "domain": domain, "as_of": as_of})
    with calling() as context:
        print_outcome(tenants.disown_domain(context, request), as_json=as_json)


@app.command()
def remove(
    name: NameOrFilter = None,
    unconfirmed: Unconfirmed = False,
    match: Match = None,
    since: MadeSince = None,
    until: MadeUntil = None,
    delete_data: DeleteData = False,
    as_of: AsOf = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Cut a tenant off, cancel its waiting mail, and route nothing more to it.

    A filter takes only unconfirmed tenants. Tags that fit --match make no more tenants.
    """
    filters = {"match": match, "since": since, "until": until}
    _require_one(name, unconfirmed or any(filters.values()), "--unconfirmed", dry_run=dry_run)
    if name is None and (delete_data or as_of):
        raise SendtrailError(
            "--delete-data and --as-of go with a name. To delete the topics of many tenants, "
            "remove them, and then run `tenants delete --removed`."
        )
    with calling() as context:
        if name is None:
            blocking = f", and block new names like {plain(match)}" if match else ""
            question = f"Remove them, cancel their waiting mail{blocking}?"
            if counted := _count(context, "unconfirmed", filters, dry_run, as_json):
                confirm(question, assume_yes=yes)
                print_outcome(tenant_removal.remove_tenants(context, counted), as_json=as_json)
            return
        given = {"name": name, "delete_data": delete_data, "as_of": as_of}
        request = tenant_removal.RemoveTenant.parse(given)
        if delete_data:
            _confirm_deletion(context, request, assume_yes=yes)
        removed = tenant_removal.remove_tenant(context, request)
    print_outcome(removed, as_json=as_json)
    if not (as_json or removed.closed_account):
        note("It had no account of Sendtrail's making. Revoke any that you gave it.")


@app.command()
def delete(
    name: NameOrFilter = None,
    removed: Removed = False,
    match: Match = None,
    since: MadeSince = None,
    until: MadeUntil = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Delete removed tenants and their topics for good. The archive keeps their events."""
    filters = {"match": match, "since": since, "until": until}
    _require_one(name, removed or any(filters.values()), "--removed", dry_run=dry_run)
    with calling() as context:
        if name is not None:
            request = tenants.TenantName.parse({"name": name})
            _confirm_deletion(context, request, assume_yes=yes)
            print_outcome(tenant_removal.delete_tenant(context, request), as_json=as_json)
        elif counted := _count(context, "removed", filters, dry_run, as_json):
            confirm("Delete them and their topics for good?", assume_yes=yes)
            print_outcome(tenant_removal.delete_tenants(context, counted), as_json=as_json)


@app.command()
def blocked(as_json: Json = False) -> None:
    """List the patterns for names that a tag makes no tenant of."""
    listing, columns = tenant_removal.list_blocked_names, ["pattern", "created_at"]
    with calling() as context:
        print_pages(
            listing, context, PageRequest.parse({}), columns, 100, as_json, "No name is blocked."
        )


@app.command()
def unblock(pattern: str, as_json: Json = False) -> None:
    """Let tags that match a blocked pattern make tenants again."""
    request = tenant_removal.Pattern.parse({"pattern": pattern})
    with calling() as context:
        print_outcome(tenant_removal.unblock_names(context, request), as_json=as_json)


def _require_one(name: str | None, is_filtered: bool, flag: str, *, dry_run: bool) -> None:
    if (name is not None) == is_filtered:
        raise SendtrailError(f"Give either a tenant's name or a filter, such as {flag} or --match.")
    if dry_run and not is_filtered:
        raise SendtrailError("--dry-run counts what a filter takes, and does not go with a name.")


def _count(
    context: Context, state: str, filters: Mapping[str, object], dry_run: bool, as_json: bool
) -> CountedTenants | None:
    """Tell what the filter takes. Return the request for just those, if there is work to do."""
    request = tenant_removal.CountTenants.parse({**filters, "state": state})
    found = tenant_removal.count_tenants(context, request)
    more = ", ..." if found.count > len(found.examples) else ""
    names = f": {plain(found.examples)}{more}" if found.count else "."
    note(f"The filter takes {found.count:,} of the {state} tenants{names}")
    if found.count and not dry_run:
        return CountedTenants.parse({**filters, "counted": found.counted})
    if as_json:
        nothing = TenantsDeleted(0, []) if state == "removed" else TenantsRemoved(0, 0, None)
        print_json(found if dry_run else nothing)
    return None


def _confirm_deletion(context: Context, request: tenants.TenantName, *, assume_yes: bool) -> None:
    count = partial(tenant_removal.count_tenant_data, context, request)
    confirm_deletion(count, assume_yes=assume_yes)


def _row(tenant: TenantDetails) -> dict[str, object]:
    return {
        "name": tenant.name,
        "format": tenant.format,
        "domains": tenant.domains,
        "account": tenant.account,
        "lag": tenant.describe_lag(),
        "state": tenant.describe_state(),
    }


def _print(handover: tenants.TenantHandover, *, as_json: bool) -> None:
    heading = f"Tenant {handover.name} reads {handover.topic}, in {handover.format}."
    print_handover(heading, handover, as_json=as_json)
