from sendtrail.api.endpoint import Endpoint
from sendtrail.operations import erasure, events, history, rates, reputation, search, timeline

ENDPOINTS = [
    Endpoint("GET", "/events", events.list_events),
    Endpoint("GET", "/events/count", events.count_events),
    Endpoint("GET", "/events/{id}", events.get_event),
    Endpoint("GET", "/exports/events", events.export_events),
    Endpoint("GET", "/emails/{id}", timeline.get_email),
    Endpoint("GET", "/addresses", search.list_addresses),
    Endpoint("GET", "/addresses/{address}", history.get_address_history),
    Endpoint("GET", "/search", search.search),
    Endpoint("GET", "/rates", rates.list_rates),
    Endpoint("GET", "/reputation", reputation.list_reputation),
    Endpoint("GET", "/reputation/{tenant}", reputation.get_reputation),
    Endpoint("GET", "/counts", rates.get_counts),
    Endpoint("POST", "/erasures", erasure.start_erasure, 202),
    Endpoint("POST", "/erasures/count", erasure.count_erasure),
]
