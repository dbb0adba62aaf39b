from sendtrail.api.endpoint import Endpoint
from sendtrail.operations import replays

ENDPOINTS = [
    Endpoint("GET", "/replays", replays.list_replays),
    Endpoint("POST", "/replays", replays.start_replay, 202),
    Endpoint("POST", "/replays/count", replays.count_replay),
]
