from sendtrail.api.endpoint import Endpoint
from sendtrail.operations import gaps

ENDPOINTS = [
    Endpoint("GET", "/gaps", gaps.list_gaps),
    Endpoint("GET", "/gaps/count", gaps.count_gaps),
    Endpoint("POST", "/gaps/dismiss", gaps.dismiss_gaps),
    Endpoint("GET", "/slos", gaps.list_slos),
    Endpoint("PUT", "/slos/{tenant}", gaps.set_slo),
    Endpoint("DELETE", "/slos/{tenant}", gaps.reset_slo),
]
