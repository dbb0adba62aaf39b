"""Whose things a caller or a query is about: one tenant's, or explicitly everyone's."""

from enum import Enum
from typing import Final


class AllTenants(Enum):
    ALL = "all"


ALL_TENANTS: Final = AllTenants.ALL
type Reach = str | AllTenants


def tenant_of(reach: Reach) -> str | None:
    """Return the value for a query's condition on the tenant. With None it is left out."""
    return None if reach is ALL_TENANTS else reach
