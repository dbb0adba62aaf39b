ALTER TABLE sendtrail.webhook
    ADD endpoint text,
    ADD other_secrets integer NOT NULL DEFAULT 0; -- that we hold beside its own

-- The reconciler's last call to the webhook's address.
CREATE TABLE sendtrail.endpoint_probe (
    only_row      boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    endpoint      text NOT NULL,
    probed_at     timestamptz NOT NULL,
    error         text, -- null if the gateway answered
    failing_since timestamptz
);
