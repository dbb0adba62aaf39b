from functools import partial

from sendtrail.api.endpoint import Endpoint
from sendtrail.api.long_polls import serve_feed
from sendtrail.operations import feed


class _FeedEndpoint(Endpoint):
    result_type = feed.FeedPage


ENDPOINTS: list[Endpoint] = [
    _FeedEndpoint("GET", path, operation, serve=partial(serve_feed, operation))
    for path, operation in [
        ("/tenants/{name}/feed", feed.read_tenant_feed),
        ("/routes/{name}/feed", feed.read_route_feed),
    ]
]
