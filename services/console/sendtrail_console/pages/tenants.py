from typing import get_args

from sendtrail.domain.gaps.store import list_slos
from sendtrail.infra.settings import Format
from sendtrail.operations.tenants import add_tenant, list_tenants, remove_tenant, rotate_tenant
from sendtrail_console.context import Done
from sendtrail_console.context import Page
from sendtrail_console.context import Routes
from sendtrail_console.context import Visit

routes = Routes()


@routes.view("/tenants")
def tenants(visit: Visit) -> Page:
    slos = {row["tenant"]: row["slo"] for row in list_slos(visit.db)}
    return Page("tenants.html", {"tenants": list_tenants(visit.db, visit.settings), "slos": slos})


@routes.change("/tenants/add", "Add a tenant")
def add(visit: Visit) -> Done:
    name, domains = visit.required("name"), (visit.text("domains") or "").replace(",", " ").split()
    format: Format | None = visit.choice("format", get_args(Format))
    handover = add_tenant(visit.db, visit.settings, name, domains=domains, format=format)
    return Done(f"Added {name}.", Page("handover.html", {"handover": handover}))


@routes.change("/tenants/rotate", "Rotate a tenant's account")
def rotate(visit: Visit) -> Done:
    handover = rotate_tenant(visit.db, visit.settings, name := visit.required("name"))
    return Done(f"Gave {name} a new account.", Page("handover.html", {"handover": handover}))


@routes.change("/tenants/remove", "Remove a tenant")
def remove(visit: Visit) -> Done:
    name = visit.required("name")
    _, canceled = remove_tenant(visit.db, visit.settings, name, delete_data=False)
    mail = f" Canceled {canceled} of its messages." if canceled else ""
    return Done(f"Removed {name}. Its topic is kept.{mail}", "/tenants")
