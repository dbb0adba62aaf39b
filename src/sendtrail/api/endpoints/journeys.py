from sendtrail.api.endpoint import Endpoint
from sendtrail.operations import journey_previews, journeys, partials, senders

_VERSION = "/journeys/{id}/versions/{number}"

ENDPOINTS = [
    Endpoint("GET", "/journeys", journeys.list_journeys),
    Endpoint("POST", "/journeys/preview", journey_previews.preview_journey),
    Endpoint("POST", "/journeys/test", journey_previews.send_test_email, atomic=True),
    Endpoint("GET", "/journeys/{id}", journeys.get_journey),
    Endpoint("PUT", "/journeys/{id}", journeys.apply_journey),
    Endpoint("GET", "/journeys/{id}/versions", journeys.list_journey_versions),
    Endpoint("GET", _VERSION, journeys.get_journey_version),
    Endpoint("POST", f"{_VERSION}/restore", journeys.restore_journey_version, repeatable=True),
    Endpoint("GET", "/partials", partials.list_partials),
    Endpoint("GET", "/partials/{id}", partials.get_partial),
    Endpoint("DELETE", "/partials/{id}", partials.delete_partial),
    Endpoint("PUT", "/partials/{id}", partials.apply_partial),
    Endpoint("GET", "/senders", senders.list_senders),
    Endpoint("GET", "/tenants/{name}/sender", senders.get_sender),
    Endpoint("PUT", "/tenants/{name}/sender", senders.set_sender),
    Endpoint("DELETE", "/tenants/{name}/sender", senders.remove_sender),
]
