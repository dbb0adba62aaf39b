from typing import get_args

from sendtrail.domain.gaps.store import list_slos
from sendtrail.infra.settings import Format
from sendtrail.operations.tenants import add_tenant, list_tenants, remove_tenant, rotate_tenant
from sendtrail_console.context import Done, Page, RequestContext, Routes

routes = Routes()


@routes.view("/tenants")
def tenants(context: RequestContext) -> Page:
    slos = {row["tenant"]: row["slo"] for row in list_slos(context.db)}
    return Page(
        "tenants.html", {"tenants": list_tenants(context.db, context.settings), "slos": slos}
    )


@routes.change("/tenants/add", "Add a tenant")
def add(context: RequestContext) -> Done:
    name, domains = (
        context.required("name"),
        (context.text("domains") or "").replace(",", " ").split(),
    )
    format: Format | None = context.choice("format", get_args(Format))
    handover = add_tenant(context.db, context.settings, name, domains=domains, format=format)
    return Done(f"Added {name}.", Page("handover.html", {"handover": handover}))


@routes.change("/tenants/rotate", "Rotate a tenant's account")
def rotate(context: RequestContext) -> Done:
    handover = rotate_tenant(context.db, context.settings, name := context.required("name"))
    return Done(f"Gave {name} a new account.", Page("handover.html", {"handover": handover}))


@routes.change("/tenants/remove", "Remove a tenant")
def remove(context: RequestContext) -> Done:
    name = context.required("name")
    _, canceled = remove_tenant(context.db, context.settings, name, delete_data=False)
    mail = f" Canceled {canceled} of its messages." if canceled else ""
    return Done(f"Removed {name}. Its topic is kept.{mail}", "/tenants")
