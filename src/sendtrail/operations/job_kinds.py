"""The function that does each kind of job."""

from sendtrail.operations import erasure, merging, recovery_jobs, replays, suppressions, unrouted

JOB_KINDS = {
    kind: work
    for subject in (erasure, merging, recovery_jobs, replays, suppressions, unrouted)
    for kind, work in subject.JOBS.items()
}
