"""Do webhooks get in, through and out, and is any missing?"""

from deploy.grafana.panels import board, chart, figure, listing, state
from deploy.grafana.queries import gauge, quantile, rate, rise

_WATERMARK = "consumer_watermark_timestamp_seconds"
_RAW = '{topic="raw"}'
_FINE = '"routed|copied|duplicate|backfill|erased"'

_NOW = [
    [
        listing(
            "Firing alerts",
            "Each has an entry in docs/runbook.md. Those that Alertmanager inhibits show too.",
            "max by (alertname, severity, service, cause) "
            '(ALERTS{alertname=~"Sendtrail.*", alertstate="firing"})',
            empty="None",
        ),
        figure(
            "Replicas running",
            "Those that answer Prometheus. A service that is expected and has none shows 0.",
            "none",
            {
                "{{service}}": 'sum by (service) (up{job="sendtrail"}) '
                "or max by (service) (sendtrail:expected) * 0"
            },
            {None: "red", 1: "green"},
        ).height(5),
    ],
    [
        figure(
            "Accepted in 5 minutes",
            "Webhooks that Kafka acknowledged. An hour of none pages.",
            "short",
            {"accepted": rise('gateway_requests_total{outcome="accepted"}', "5m")},
            {None: "orange", 1: "green"},
        ).decimals(0),
        figure(
            "Slowest consumer",
            "How far it is behind the gateway. Three minutes pages.",
            "s",
            {"behind": f"time() - min({gauge(_WATERMARK + _RAW, 'service')})"},
            {None: "green", 60: "orange", 180: "red"},
        ),
        figure(
            "Age of the proof",
            "The archive is proven complete until this long ago. It needs RESEND_API_KEY.",
            "s",
            {"age": f"time() - {gauge('archive_complete_timestamp_seconds')}"},
            {None: "green", 3600: "orange"},
        ),
        figure(
            "Lost in Kafka",
            "Records that were ever dropped before a consumer had read them.",
            "short",
            {"lost": gauge("consumer_lost_records")},
            {None: "green", 1: "red"},
        ),
        state(
            "Router",
            "Whether it has stopped to wait for `sendtrail repair`.",
            gauge('consumer_needs_repair{service="router"}'),
            good=0,
            words=("Sound", "Needs repair"),
        ),
        state(
            "Webhook at Resend",
            "While it is disabled, events are lost for good: run `sendtrail webhook sync`.",
            gauge("webhook_enabled"),
            good=1,
            words=("Disabled", "Enabled"),
        ),
    ],
]

_GATEWAY = [
    [
        chart(
            "Accepted",
            "Webhooks that were answered with 200.",
            "reqps",
            {"{{instance}}": rate('gateway_requests_total{outcome="accepted"}', "instance")},
        ),
        chart(
            "Turned away",
            "Resend retries these. Only forged or stale: check the secret and the clock.",
            "reqps",
            {
                "{{outcome}}": rate('gateway_requests_total{outcome!="accepted"}', "outcome"),
                "evicted connections": rate("gateway_evicted_connections_total", "job"),
            },
        ),
        chart(
            "Wait for Kafka",
            "Until it acknowledges a webhook. At 8 s the gateway answers 503.",
            "s",
            {
                "median": quantile(0.5, "gateway_acknowledgement_seconds"),
                "99th percentile": quantile(0.99, "gateway_acknowledgement_seconds"),
            },
        ),
    ]
]

_CONSUMERS = [
    [
        chart(
            "Time behind",
            "The age of each watermark. If all rise together, look at Kafka and Postgres.",
            "s",
            {"{{service}} {{topic}}": f"time() - {gauge(_WATERMARK, 'service, topic')}"},
        ),
        chart(
            "Records waiting",
            "Over all partitions.",
            "short",
            {
                "{{service}} {{topic}}": "sum by (service, topic) "
                f"({gauge('consumer_lag', 'service, topic, partition')})"
            },
        ),
        chart(
            "Records handled",
            "Repeats included. A consumer catches up while this is above what is accepted.",
            "cps",
            {"{{service}} {{topic}}": rate("consumer_records_total", "service, topic")},
        ),
    ],
    [
        chart(
            "Time for a batch",
            "The 99th percentile.",
            "s",
            {"{{service}}": quantile(0.99, "consumer_batch_seconds", "service, le")},
        ),
        chart(
            "Failures",
            "Steps that were tried again, and logs that Kafka cut short. The log has the cause.",
            "cps",
            {
                "{{service}}": rate("consumer_failures_total", "service"),
                "truncations": rate("consumer_truncations_total", "job"),
            },
        ),
        chart(
            "Archived",
            "A duplicate is a retry or a replay by Resend, and does no harm.",
            "cps",
            {"{{result}}": rate("archiver_records_total", "result")},
        ),
    ],
    [
        chart(
            "Routed",
            "To tenants, and copied to named routes.",
            "cps",
            {"{{result}}": rate(f"router_records_total{{result=~{_FINE}}}", "result")},
        ),
        chart(
            "Not routed",
            "See them with `sendtrail tail --unrouted --dead --stored`.",
            "cps",
            {
                "{{result}}": rate(f"router_records_total{{result!~{_FINE}}}", "result"),
                "missed by a named route": rate("router_missed_copies_total", "job"),
            },
        ),
    ],
    [
        chart(
            "Tenants furthest behind",
            "Events that each one's slowest consumer group has yet to read. At most 20 show.",
            "short",
            {"{{tenant}}": gauge("tenant_lag", "tenant")},
        ),
        chart(
            "Tenants' consumers",
            "How many tenants are caught up, are behind, or have no consumer group.",
            "short",
            {"{{state}}": gauge("tenants", "state")},
        ),
    ],
]

_RECOVERY = [
    [
        chart(
            "Missing events",
            "Resend lists them and the archive lacks them. It is still retrying, or we will fetch.",
            "short",
            {"{{state}}": gauge("reconciler_missing_events", "state")},
        ),
        chart(
            "Checked and brought back",
            "An expired event is gone at Resend too.",
            "cps",
            {
                "checked": rate("reconciler_listed_total", "job"),
                "{{outcome}}": rate("reconciler_outcomes_total", "outcome"),
            },
        ),
        chart(
            "Obstacles",
            "1 for what keeps the reconciler from its work. `sendtrail doctor` gives the cure.",
            "none",
            {"{{cause}}": gauge("reconciler_obstacle", "cause")},
        ).max(1),
    ],
    [
        state(
            "Reconciler",
            "Whether it checks events as fast as they come.",
            gauge("reconciler_keeping_up"),
            good=1,
            words=("Falling behind", "Keeping up"),
        ),
        state(
            "Signing secret",
            "After a rotation the old one works for a day.",
            gauge("webhook_secret_held"),
            good=1,
            words=("Rotated", "Current"),
        ),
        figure(
            "Types not subscribed",
            "Resend never sends these. `sendtrail webhook sync` adds them.",
            "none",
            {"types": gauge("webhook_unsubscribed_types")},
            {None: "green", 1: "red"},
        ),
    ],
]

_PUSH = [
    [
        chart(
            "Pusher behind",
            "Five minutes pages. An endpoint that is down or slow does not count.",
            "s",
            {"behind": gauge("pusher_lag_seconds")},
        ),
        chart(
            "Attempts",
            "Requests to tenants' endpoints. Those that fail are retried.",
            "cps",
            {"{{result}}": rate("pusher_attempts_total", "result")},
        ),
    ],
    [
        chart(
            "Endpoints disabled",
            "They answered 410, or failed for days. Their tenants are told.",
            "cps",
            {"{{reason}}": rate("pusher_disabled_total", "reason")},
        ),
        chart(
            "Endpoints",
            "See those that fail with `sendtrail endpoints list --state failing`.",
            "short",
            {"{{state}}": f"sum by (state) ({gauge('pusher_endpoints', 'state, instance')})"},
        ),
    ],
]

DASHBOARD = board(
    "pipeline",
    "3h",
    {
        "Now": _NOW,
        "Gateway": _GATEWAY,
        "Consumers": _CONSUMERS,
        "Recovery": _RECOVERY,
        "Push": _PUSH,
    },
)
