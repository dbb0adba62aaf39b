"""Who asks for an operation, and what they may reach."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from sendtrail.domain.access.keys import KeyMode
from sendtrail.domain.access.scopes import TEST_KEY_SCOPES, Scope, allows
from sendtrail.domain.tenants.reach import ALL_TENANTS, Reach
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database
from sendtrail.infra.settings import Settings


@dataclass(frozen=True)
class Caller:
    name: str  # for the activity log
    scopes: Collection[str]
    reach: Reach
    mode: KeyMode | None = None  # an API key's. A person sees the messages of both modes.
    masked: bool = False  # A viewer sees no body, and no code or link in a subject.

    def may(self, scope: Scope) -> bool:
        return allows(self.scopes, scope) and (self.mode != "test" or scope in TEST_KEY_SCOPES)

    def lacking(self, scopes: Iterable[Scope]) -> list[Scope]:
        return [scope for scope in scopes if not self.may(scope)]

    def require(self, scope: Scope) -> None:
        if not allows(self.scopes, scope):
            raise RefusedError("forbidden", f"This needs the scope {scope}.")
        if not self.may(scope):
            raise RefusedError("forbidden", "A test key cannot do this. Use a live key.")

    def reaches(self, tenant: str | None) -> bool:
        """Whether it may know of a thing of this tenant's, or of one that has no tenant."""
        return self.reach is ALL_TENANTS or self.reach == tenant

    def narrow(self, tenant: str | None) -> Reach:
        """Return its reach, narrowed to the tenant that a request names, if it names one."""
        if tenant is None:
            return self.reach
        if not self.reaches(tenant):
            raise no_such("tenant", tenant)
        return tenant


@dataclass(frozen=True)
class Context:
    db: Database
    settings: Settings
    caller: Caller
    time_limit: float = 15  # seconds, after which an operation's queries are canceled
    activity_ids: list[int] = field(default_factory=list)  # of the changes made so far


def no_such(kind: str, name: str) -> RefusedError:
    """What is another tenant's gets this too, so that the two cannot be told apart."""
    return RefusedError("not_found", f"There is no {kind} {name[:300]!r}.")
