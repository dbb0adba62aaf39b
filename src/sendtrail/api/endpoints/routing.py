from sendtrail.api.endpoint import Endpoint
from sendtrail.operations import merging, replays, unrouted

ENDPOINTS = [
    Endpoint("GET", "/replays", replays.list_replays),
    Endpoint("POST", "/replays", replays.start_replay, 202),
    Endpoint("POST", "/replays/count", replays.count_replay),
    Endpoint("GET", "/tenants/{name}/merge", merging.count_merge),
    Endpoint("POST", "/tenants/{name}/merge", merging.merge_tenant, 202),
    Endpoint("GET", "/unrouted", unrouted.list_unrouted),
    Endpoint("GET", "/unrouted/count", unrouted.count_unrouted),
    Endpoint("POST", "/unrouted/dismiss", unrouted.dismiss_unrouted, 202),
]
