"""The function that does each kind of job."""

from sendtrail.operations import erasure, merging, recovery, replays, suppressions, unrouted

JOB_KINDS = {
    kind: work
    for subject in (erasure, merging, recovery, replays, suppressions, unrouted)
    for kind, work in subject.JOBS.items()
}
