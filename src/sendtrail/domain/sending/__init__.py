"""Messages, their idempotency keys, and what holds them back."""
