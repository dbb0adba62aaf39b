from sendtrail.api.endpoint import Endpoint
from sendtrail.operations import activity, gaps, recovery, status, webhook

ENDPOINTS = [
    Endpoint("GET", "/status", status.get_status),
    Endpoint("GET", "/doctor", status.run_doctor),
    Endpoint("GET", "/activity", activity.list_activity),
    Endpoint("GET", "/gaps", gaps.list_gaps),
    Endpoint("GET", "/gaps/count", gaps.count_gaps),
    Endpoint("POST", "/gaps/dismiss", gaps.dismiss_gaps, atomic=True),
    Endpoint("GET", "/gaps/dismissals", gaps.list_gap_dismissals),
    Endpoint("POST", "/gaps/restore", gaps.restore_gaps, atomic=True),
    Endpoint("POST", "/gaps/diagnose", recovery.diagnose_gaps, 202),
    Endpoint("POST", "/gaps/recover", recovery.recover_gaps, 202),
    Endpoint("GET", "/slos", gaps.list_slos),
    Endpoint("PUT", "/slos/{tenant}", gaps.set_slo),
    Endpoint("DELETE", "/slos/{tenant}", gaps.reset_slo),
    Endpoint("GET", "/completeness", recovery.get_completeness),
    Endpoint("POST", "/reconciliations", recovery.start_reconciliation, 202),
    Endpoint("POST", "/backfills", recovery.start_backfill, 202),
    Endpoint("POST", "/backfills/{id}/run", recovery.run_backfill, 202),
    Endpoint("GET", "/webhooks", webhook.list_webhooks),
    Endpoint("GET", "/webhooks/sync", webhook.plan_webhook_sync),
    Endpoint("POST", "/webhooks/sync", webhook.sync_webhook),
]
