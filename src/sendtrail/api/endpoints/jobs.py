from sendtrail.api.endpoint import Endpoint
from sendtrail.operations import jobs

ENDPOINTS = [
    Endpoint("GET", "/jobs", jobs.list_jobs),
    Endpoint("GET", "/jobs/{id}", jobs.get_job),
    Endpoint("POST", "/jobs/{id}/cancel", jobs.cancel_job, repeatable=True),
]
