from sendtrail.api.endpoint import Endpoint

ENDPOINTS: list[Endpoint] = []
