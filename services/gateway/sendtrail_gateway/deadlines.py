"""How long a request may take, in seconds."""

from sendtrail.infra.service import BODY_SECONDS

# The client's own timeout cannot be relied on for a request that a frozen broker is holding.
KAFKA_SECONDS = 8.0
DRAIN_SECONDS = BODY_SECONDS + KAFKA_SECONDS
