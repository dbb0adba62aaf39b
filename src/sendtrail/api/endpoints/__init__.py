"""Every endpoint under /api/v1, by subject."""

from sendtrail.api.endpoints import archive, feed, jobs, monitoring, routing, sending, tenants

ENDPOINTS = [
    endpoint
    for subject in (tenants, archive, feed, sending, routing, monitoring, jobs)
    for endpoint in subject.ENDPOINTS
]
