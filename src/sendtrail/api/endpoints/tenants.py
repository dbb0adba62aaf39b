from sendtrail.api.endpoint import Endpoint
from sendtrail.operations import portal, routes, tenant_lists, tenant_removal, tenants

ENDPOINTS = [
    Endpoint("POST", "/tenants", tenants.add_tenant, repeatable=True),
    Endpoint("GET", "/tenants", tenant_lists.list_tenants),
    Endpoint("GET", "/tenants/{name}", tenant_lists.get_tenant),
    Endpoint("DELETE", "/tenants/{name}", tenant_removal.remove_tenant),
    Endpoint("GET", "/tenants/{name}/data", tenant_removal.count_tenant_data),
    Endpoint("POST", "/tenants/{name}/confirm", tenants.confirm_tenant, repeatable=True),
    Endpoint("POST", "/tenants/{name}/account", tenants.make_account, repeatable=True),
    Endpoint("POST", "/tenants/{name}/rotate", tenants.rotate_tenant, repeatable=True),
    Endpoint("POST", "/tenants/{name}/rebuild", tenants.rebuild_tenant, 202, repeatable=True),
    Endpoint("POST", "/tenants/{name}/delete", tenant_removal.delete_tenant, repeatable=True),
    Endpoint("POST", "/tenants/{name}/domains", tenants.add_domains, repeatable=True),
    Endpoint("DELETE", "/tenants/{name}/domains/{domain}", tenants.disown_domain),
    Endpoint("POST", "/tenants/{name}/portal-links", portal.create_portal_link, atomic=True),
    Endpoint("DELETE", "/tenants/{name}/portal-links", portal.revoke_portal_links),
    # Not under /tenants, where any word may be a tenant's name.
    Endpoint("GET", "/tenant-cleanup/count", tenant_removal.count_tenants),
    Endpoint("POST", "/tenant-cleanup/remove", tenant_removal.remove_tenants, repeatable=True),
    Endpoint("POST", "/tenant-cleanup/delete", tenant_removal.delete_tenants, repeatable=True),
    Endpoint("GET", "/tenant-cleanup/blocked", tenant_removal.list_blocked_names),
    Endpoint("DELETE", "/tenant-cleanup/blocked", tenant_removal.unblock_names),
    Endpoint("POST", "/routes", routes.add_route, repeatable=True),
    Endpoint("GET", "/routes", routes.list_routes),
    Endpoint("GET", "/routes/{name}", routes.get_route),
    Endpoint("DELETE", "/routes/{name}", routes.remove_route),
    Endpoint("GET", "/routes/{name}/data", routes.count_route_data),
    Endpoint("POST", "/routes/{name}/rotate", routes.rotate_route, repeatable=True),
]
