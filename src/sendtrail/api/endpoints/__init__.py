"""Every endpoint under /api/v1, by subject."""

from sendtrail.api.endpoints import (
    archive,
    feed,
    jobs,
    journeys,
    monitoring,
    push,
    routing,
    sending,
    tenants,
)

ENDPOINTS = [
    endpoint
    for subject in (tenants, archive, feed, push, sending, journeys, routing, monitoring, jobs)
    for endpoint in subject.ENDPOINTS
]
