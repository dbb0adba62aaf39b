"""Give the stored addresses and domains their one spelling."""

from sendtrail_sender.respelling import respell_all as migrate

__all__ = ["migrate"]
