from sendtrail.api.endpoint import Endpoint
from sendtrail.operations import caps, dispatch, keys, messages, suppressions

ENDPOINTS = [
    Endpoint("GET", "/messages", messages.list_messages),
    Endpoint("GET", "/messages/count", messages.count_messages),
    Endpoint("POST", "/messages/cancel", messages.cancel_messages, repeatable=True),
    Endpoint("POST", "/messages/resolve", messages.resolve_messages),
    Endpoint("GET", "/messages/{id}", messages.get_message),
    Endpoint("POST", "/messages/{id}/cancel", messages.cancel_message, atomic=True),
    Endpoint("POST", "/messages/{id}/resolve", messages.resolve_message, atomic=True),
    Endpoint("GET", "/keys", keys.list_keys),
    Endpoint("POST", "/keys", keys.create_key, 201, atomic=True),
    Endpoint("DELETE", "/keys/{id}", keys.revoke_key),
    Endpoint("GET", "/backlog", dispatch.get_backlog),
    Endpoint("GET", "/pauses", dispatch.list_pauses),
    Endpoint("POST", "/pauses", dispatch.pause_dispatch, repeatable=True),
    Endpoint("DELETE", "/pauses", dispatch.resume_dispatch),
    Endpoint("GET", "/caps", caps.list_caps),
    Endpoint("PUT", "/caps/{tenant}", caps.set_cap),
    Endpoint("DELETE", "/caps/{tenant}", caps.remove_cap),
    Endpoint("GET", "/suppressions", suppressions.list_suppressions),
    Endpoint("GET", "/suppressions/count", suppressions.count_suppressions),
    Endpoint("POST", "/suppressions/import", suppressions.import_suppressions, 202),
    Endpoint("GET", "/suppressions/{address}", suppressions.get_suppression),
    Endpoint("PUT", "/suppressions/{address}", suppressions.add_suppression),
    Endpoint("DELETE", "/suppressions/{address}", suppressions.remove_suppression),
]
