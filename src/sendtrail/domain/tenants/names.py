"""What a tenant may be called."""

import re

from sendtrail.domain.tenants import store
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database
from sendtrail.infra.text import is_text

_NAME = re.compile(r"[A-Za-z0-9_-]{1,256}")
_DOTTED = re.compile(r"[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)+")


def is_dotted(name: str) -> bool:
    """A name such as acme.eu fits in no tag, but does for a tenant that is known by its domains."""
    return len(name) <= 256 and bool(_DOTTED.fullmatch(name))


def check_tenant_name(name: str, db: Database | None = None, *, field: str = "tenant") -> None:
    """A tenant's name travels as a tag's value, so it is what Resend allows there.

    Given the database, a tenant that exists passes whatever its name. Leave the database out only
    where the name is about to be put in a tag.
    """
    if not (_NAME.fullmatch(name) or (db and is_text(name) and store.find(db, [name]))):
        raise RefusedError(
            "invalid_request",
            "A tenant's name must be 1 to 256 of A-Z, a-z, 0-9, _ and -, which is all that Resend "
            f"allows in a tag, not {name[:40]!r}.",
            field=field,
        )
