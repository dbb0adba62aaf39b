"""What to ask of each operation that a key bound to a tenant may call.

`$name` stands for a thing in `two_tenants.things_of`. An operation's first request is asked with
each of its fields in turn naming the other tenant's thing. Further ones are asked as they are.
"""

from tests.api.two_tenants import SHARED_ADDRESS, SHARED_JOURNEY, SHARED_PARTIAL_ID

_JOURNEY = {
    "id": "$journey",
    "trigger_key": "$trigger",
    "from": "hello@$domain",
    "steps": [{"subject": "Hello", "text": "Hello"}],
}
_UNKNOWN = {"resolution": "failed"}
_PAUSES = [
    {},
    {"journey": SHARED_JOURNEY},
    {"journey": SHARED_JOURNEY, "tenant": "$tenant"},
    {"journey": "$journey", "tenant": "$tenant"},
    {"tag": "category=digest"},
]
_URL = {"url": "https://hooks.example/new"}

CASES = {
    "list_tenants": [{}],
    "get_tenant": [{"name": "$tenant"}],
    "create_portal_link": [{"name": "$tenant"}],
    "revoke_portal_links": [{"name": "$tenant"}],
    "list_events": [{}, {"recipient": SHARED_ADDRESS}],
    "count_events": [{}, {"search": "$address"}],
    "list_addresses": [{"q": "$address"}],
    "export_events": [{}, {"recipient": SHARED_ADDRESS}],
    "get_event": [{"id": "$event"}],
    "get_email": [{"id": "$email"}, {"id": "$message"}],
    "get_address_history": [{"address": "$address"}, {"address": SHARED_ADDRESS}],
    "search": [{"q": "$address"}, *({"q": f"${kind}"} for kind in ("email", "event", "message"))],
    "list_rates": [{}],
    "list_reputation": [{}],
    "get_reputation": [{"tenant": "$tenant"}],
    "get_counts": [{}],
    "read_tenant_feed": [{"name": "$tenant"}],
    "add_tenant_endpoint": [{"tenant": "$tenant", **_URL}],
    "list_tenant_endpoints": [{"tenant": "$tenant"}],
    "add_endpoint": [{"tenant": "$tenant", **_URL}, {"route": "audit", **_URL}],
    "list_endpoints": [{}, {"route": "audit"}],
    "update_endpoint": [{"id": "$endpoint", "description": "New"}],
    **{
        name: [{"id": "$endpoint"}]
        for name in (
            *("get_endpoint", "delete_endpoint", "disable_endpoint", "enable_endpoint"),
            *("reveal_secret", "rotate_secret", "list_attempts", "list_failures"),
            *("send_test_event", "resend_failed"),
        )
    },
    "resend_event": [{"id": "$endpoint", "event_id": "$event"}],
    "resend_span": [{"id": "$endpoint", "since": "1d"}],
    "list_messages": [{}, {"to": SHARED_ADDRESS}],
    "count_messages": [{}],
    "get_message": [{"id": "$message"}],
    "cancel_message": [{"id": "$message"}],
    "cancel_messages": [{"since": "1d"}, {"all": True}],
    "resolve_message": [{"id": "$unknown_message", **_UNKNOWN}],
    "resolve_messages": [{"since": "1d", **_UNKNOWN}, {"all": True, **_UNKNOWN}],
    "list_journeys": [{}],
    "get_journey": [{"id": "$journey"}, {"id": SHARED_JOURNEY}],
    "preview_journey": [{"id": "$journey", "variables": {"name": "Ida", "action_url": "/"}}],
    "apply_journey": [
        _JOURNEY,
        _JOURNEY | {"id": SHARED_JOURNEY},
        _JOURNEY | {"id": "acme:new", "trigger_key": "acme-new"},
    ],
    "send_test_email": [{"id": "$journey", "to": SHARED_ADDRESS}],
    "list_journey_versions": [{"id": "$journey"}, {"id": SHARED_JOURNEY}],
    "get_journey_version": [{"id": "$journey", "number": "1"}],
    "restore_journey_version": [{"id": "$journey", "number": "1"}],
    "list_partials": [{}],
    "get_partial": [{"id": SHARED_PARTIAL_ID}],
    "apply_partial": [{"id": SHARED_PARTIAL_ID, "text": "Hello"}],
    "delete_partial": [{"id": SHARED_PARTIAL_ID}],
    "list_senders": [{}],
    "get_sender": [{"name": "$tenant"}],
    "set_sender": [{"name": "$tenant", "from": "hello@$domain"}],
    "remove_sender": [{"name": "$tenant"}],
    "list_keys": [{}],
    "create_key": [{"mode": "live"}, {"mode": "live", "scopes": ["admin"]}],
    "revoke_key": [{"id": "$key"}],
    "list_pauses": [{}],
    "list_caps": [{}],
    "pause_dispatch": _PAUSES,
    "resume_dispatch": _PAUSES,
    "list_suppressions": [{}, {"search": "$suppressed"}],
    "count_suppressions": [{}, {"search": "$suppressed"}],
    "get_suppression": [{"address": "$suppressed"}],
    "list_replays": [{}],
    "count_replay": [{"since": "1d"}, {"resume": "$replay"}, {"unrouted": True}, {"dead": True}],
    "start_replay": [{"since": "2d"}, {"resume": "$replay"}, {"unrouted": True}, {"dead": True}],
    "get_status": [{}],
    "list_gaps": [{}],
    "count_gaps": [{}],
    "dismiss_gaps": [{"since": "1d"}],
    "list_gap_dismissals": [{}],
    "restore_gaps": [{"email_ids": ["$email"]}, {"dismissed_at": "1h"}],
    "list_slos": [{}],
    "list_jobs": [{}],
    "get_job": [{"id": "$job"}],
}

# Each field of those operations is in its case, or names a thing, or is known to name none.
NAMING = {
    "tenant": "$tenant",
    "match": "$tenant",
    "recipient": "$address",
    "to": "$address",
    "address": "$suppressed",
    "search": "$address",
    "subject": "$subject",
    "tags": ["$tag"],
    "email_id": "$email",
    "email_ids": ["$email"],
    "event_id": "$event",
    "event_ids": ["$event"],
    "ids": ["$message"],
    "journey": "$journey",
    "idempotency_key": "$idempotency_key",
}
PLAIN = {
    *("after", "limit", "since", "until", "type", "types", "kind", "state", "mode", "reason"),
    *("grain", "periods", "wait", "cursors", "all", "diagnosis", "opened_before", "counted"),
    *("max_lag_age", "confirmed", "removed", "source", "unrouted", "dead", "route", "restart"),
    *(
        "rate",
        "resume",
        "counted_at",
        "consumers",
        "scopes",
        "name",
        "status",
        "reply_to",
        "senders",
    ),
    *("tag", "window"),
    *("expires_after", "version"),
    *("layout", "sample", "locale", "locales", "html", "step", "variables"),
    *("created_since", "created_until", "search", "dismissed_at"),
    *("role", "keys", "return_url"),
    *("url", "description", "headers", "rate_limit", "ordered", "expire_old", "failed"),
}
# Where a field of one of the names above means something else.
NOT_NAMING = {
    ("apply_journey", "tags"),
    ("preview_journey", "journey"),
    ("send_test_email", "journey"),
    ("send_test_email", "to"),
    ("list_suppressions", "search"),
    ("count_suppressions", "search"),
    *((name, "tags") for name in ("add_tenant_endpoint", "add_endpoint", "update_endpoint")),
}
