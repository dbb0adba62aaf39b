from sendtrail.api.endpoint import Endpoint
from sendtrail.operations import endpoint_attempts as attempts
from sendtrail.operations import endpoints

_OF_TENANT = "/tenants/{tenant}/endpoints"

ENDPOINTS = [
    Endpoint("POST", _OF_TENANT, endpoints.add_endpoint, alias="add_tenant_endpoint"),
    Endpoint("GET", _OF_TENANT, endpoints.list_endpoints, alias="list_tenant_endpoints"),
    Endpoint("POST", "/endpoints", endpoints.add_endpoint),
    Endpoint("GET", "/endpoints", endpoints.list_endpoints),
    Endpoint("GET", "/endpoints/{id}", endpoints.get_endpoint),
    Endpoint("PATCH", "/endpoints/{id}", endpoints.update_endpoint, repeatable=True),
    Endpoint("DELETE", "/endpoints/{id}", endpoints.delete_endpoint),
    Endpoint("POST", "/endpoints/{id}/disable", endpoints.disable_endpoint, repeatable=True),
    Endpoint("POST", "/endpoints/{id}/enable", endpoints.enable_endpoint, repeatable=True),
    Endpoint("GET", "/endpoints/{id}/secret", endpoints.reveal_secret),
    Endpoint("POST", "/endpoints/{id}/rotate", endpoints.rotate_secret),
    Endpoint("GET", "/endpoints/{id}/attempts", attempts.list_attempts),
    Endpoint("GET", "/endpoints/{id}/failures", attempts.list_failures),
    Endpoint("POST", "/endpoints/{id}/test", attempts.send_test_event, atomic=True),
    Endpoint("POST", "/endpoints/{id}/resend-event", attempts.resend_event, atomic=True),
    Endpoint("POST", "/endpoints/{id}/resend-failed", attempts.resend_failed, atomic=True),
    Endpoint("POST", "/endpoints/{id}/resend-span", attempts.resend_span, 202),
]
