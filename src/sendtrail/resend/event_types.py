"""The types of event that a webhook can subscribe to."""

_NAMES = {
    "email": "scheduled sent delivery_delayed delivered bounced failed suppressed "
    "opened clicked complained received",
    "suppression": "added removed",
    "domain": "created updated deleted",
    "contact": "created updated deleted topics.updated",
    "topic": "created updated deleted",
    "inbox": "created updated deleted email.received email.sent thread.created "
    "thread.folder.updated thread.assigned thread.unassigned thread.labels.updated "
    "draft.created draft.updated draft.deleted draft.sent",
}
ALL_TYPES = [f"{family}.{name}" for family, names in _NAMES.items() for name in names.split()]
LIFECYCLE = [name for name in ALL_TYPES if name.startswith(("email.", "suppression.", "domain."))]


def full_type(typed: str) -> str:
    """Read `Bounced` as `email.bounced`. A type that we do not know is left as it was written."""
    name = "_".join(typed.lower().split())
    if "." not in name:
        return f"email.{name}"
    return name if name in ALL_TYPES or name.startswith("sendtrail.") else typed.strip()
