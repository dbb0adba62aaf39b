"""Does mail go out and arrive, and is the account's standing at risk?"""

from deploy.grafana.panels import board, chart, figure, ranking
from deploy.grafana.queries import gauge, rate, rise

_COUNT = {None: "green", 1: "red"}


def _events(kinds: str, window: str) -> str:
    return rise(f'archiver_email_events_total{{type=~"email.({kinds})"}}', window)


def _share(kind: str, window: str) -> str:
    """Of the emails that had an outcome, as the alerts reckon it."""
    return f"{_events(kind, window)} / ({_events('delivered|bounced', window)} > 0)"


def _standing(kind: str, threshold: str) -> dict[str, str]:
    return {
        "over a day": _share(kind, "1d"),
        "over an hour": _share(kind, "1h"),
        "warning": f"max(sendtrail:threshold:{threshold})",
    }


_DAY = [
    [
        figure(
            "Sent",
            "All mail of the account, not only the send API's.",
            "short",
            {"sent": _events("sent", "1d")},
            {None: "text"},
        ).decimals(0),
        figure(
            "Delivered",
            "Of the emails that were delivered or bounced.",
            "percentunit",
            {"delivered": _share("delivered", "1d")},
            {None: "red", 0.96: "orange", 0.97: "green"},
        ).decimals(2),
        figure(
            "Bounced",
            "At 4% Resend may pause sending.",
            "percentunit",
            {"bounced": _share("bounced", "1d")},
            {None: "green", 0.03: "orange", 0.04: "red"},
        ).decimals(2),
        figure(
            "Complaints",
            "At 0.08% Resend may pause sending.",
            "percentunit",
            {"complained": _share("complained", "1d")},
            {None: "green", 0.0006: "orange", 0.0008: "red"},
        ).decimals(3),
    ]
]

_OUTCOMES = [
    [
        chart(
            "Events",
            "As they are archived, without repeats or backfill. The console has them by tenant.",
            "cps",
            {"{{type}}": rate("archiver_email_events_total", "type")},
        ),
        chart(
            "Bounce rate",
            "The alert reads the day's. The hour's shows when it began.",
            "percentunit",
            _standing("bounced", "bounce_rate"),
        ),
        chart(
            "Complaint rate",
            "The alert reads the day's. The hour's shows when it began.",
            "percentunit",
            _standing("complained", "complaint_rate"),
        ),
    ]
]

_REPUTATION = [
    [
        ranking(
            f"Tenants over the limit for {name}s",
            "The worst first. `sendtrail reputation` ranks the other tenants too.",
            gauge(f"tenant_{name}_rate", "tenant, window"),
            empty="None",
        )
        for name in ("bounce", "complaint")
    ],
    [
        chart(
            "Offending tenants",
            "Over the limit for bounces or complaints in the last hour or day.",
            "short",
            {"tenants": gauge("tenants_offending")},
        ),
        *(
            chart(
                f"Their {name} rates",
                "A tenant has a line only while it is over the limit.",
                "percentunit",
                {"{{tenant}}, last {{window}}": gauge(f"tenant_{name}_rate", "tenant, window")},
            )
            for name in ("bounce", "complaint")
        ),
    ],
]

_GAPS = [
    [
        chart(
            "Open gaps",
            "Emails whose outcome or send never came, or that are delayed: `sendtrail gaps list`.",
            "short",
            {"{{kind}}": gauge("gaps_open", "kind")},
        ),
        chart(
            "Oldest open gap",
            "A gap opens once the SLO has passed. One of kind no_outcome pages at the line.",
            "s",
            {
                "{{kind}}": gauge("gaps_longest_open_seconds", "kind"),
                "page": "max(sendtrail:threshold:gap_open_seconds)",
            },
        ),
    ]
]

_SENDING = [
    [
        figure(
            "Mail is held by",
            "1 while Resend takes no mail for this cause. `sendtrail status` says more.",
            "none",
            {"{{cause}}": gauge("sender_stoppage", "cause")},
            _COUNT,
        ),
        figure(
            "Longest wait",
            "Of a message that is due. A quarter of an hour pages.",
            "s",
            {"wait": gauge("sender_longest_wait_seconds")},
            {None: "green", 60: "orange", 900: "red"},
        ),
        figure(
            "Unknown whether sent",
            "Each waits for a person to resolve it.",
            "short",
            {"unknown": gauge('sender_messages{state="unknown"}')},
            _COUNT,
        ),
    ],
    [
        chart(
            "Requests to the send API",
            "A duplicate is a retry by the application, and sends nothing.",
            "reqps",
            {"{{outcome}}": rate("sender_requests_total", "outcome")},
        ),
        chart(
            "Messages under way",
            "Due, being sent, or held.",
            "short",
            {"{{state}}": gauge("sender_messages", "state")},
        ),
    ],
    [
        chart(
            "Batches handed to Resend",
            "By its answer.",
            "cps",
            {"{{result}}": rate("sender_tries_total", "result")},
        ),
        chart(
            "Messages ended",
            "`sendtrail messages list` gives the reason for each.",
            "cps",
            {"{{state}}": rate("sender_ended_total", "state")},
        ),
    ],
]

DASHBOARD = board(
    "deliverability",
    "24h",
    {
        "The last day": _DAY,
        "Reputation": _REPUTATION,
        "Outcomes": _OUTCOMES,
        "Gaps": _GAPS,
        "Sending": _SENDING,
    },
)
