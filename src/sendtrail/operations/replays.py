from sendtrail.domain.jobs.runner import Work

JOBS: dict[str, Work] = {}
