from sendtrail.api.endpoint import Endpoint
from sendtrail.operations import messages

ENDPOINTS = [
    Endpoint("GET", "/messages", messages.list_messages),
    Endpoint("GET", "/messages/count", messages.count_messages),
    Endpoint("POST", "/messages/cancel", messages.cancel_messages),
    Endpoint("POST", "/messages/resolve", messages.resolve_messages),
    Endpoint("GET", "/messages/{id}", messages.get_message),
    Endpoint("POST", "/messages/{id}/cancel", messages.cancel_message),
    Endpoint("POST", "/messages/{id}/resolve", messages.resolve_message),
]
