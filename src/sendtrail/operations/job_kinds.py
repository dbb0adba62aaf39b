"""The function that does each kind of job."""

from sendtrail.operations import erasure, recovery, replays, suppressions

JOB_KINDS = erasure.JOBS | recovery.JOBS | replays.JOBS | suppressions.JOBS
