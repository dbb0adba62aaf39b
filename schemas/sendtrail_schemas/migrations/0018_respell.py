"""Give the stored addresses and domains their one spelling."""

from sendtrail.domain.suppressions.respelling import respell_all as migrate

__all__ = ["migrate"]
