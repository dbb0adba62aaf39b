"""What a key or a person may do. docs/api.md says what each scope allows."""

from collections.abc import Collection
from typing import Literal, get_args

Scope = Literal[
    "admin",
    "email:send",
    "email:read",
    "activity:read",
    "dispatch:read",
    "dispatch:write",
    "endpoints:read",
    "endpoints:write",
    "events:read",
    "events:write",
    "gaps:read",
    "gaps:write",
    "jobs:read",
    "jobs:write",
    "journeys:read",
    "journeys:write",
    "keys:read",
    "keys:write",
    "messages:read",
    "messages:write",
    "portal:write",
    "routes:read",
    "routes:write",
    "status:read",
    "suppressions:read",
    "suppressions:write",
    "tenants:read",
    "tenants:write",
    "webhook:read",
    "webhook:write",
]
SCOPES: tuple[Scope, ...] = get_args(Scope)
SENDING_SCOPES: tuple[Scope, ...] = ("email:send", "email:read")
# Only messages have a mode. All else is live, and so out of a test key's reach.
TEST_KEY_SCOPES = (*SENDING_SCOPES, "messages:read", "messages:write")
VIEWER_SCOPES = tuple(s for s in SCOPES if s.endswith(":read"))


def allows(held: Collection[str], scope: Scope) -> bool:
    """Whoever may change a subject may read it too."""
    return "admin" in held or scope in held or scope.replace(":read", ":write") in held
