-- What stands for an idempotency key that must not, or cannot, be kept as it was given.
-- No request's key can look like this, since a no-break space is not printable.
CREATE FUNCTION sendtrail.key_digest(secret bytea, key text) RETURNS text LANGUAGE sql STABLE
RETURN CASE WHEN starts_with(key, U&'digest\00A0') THEN key ELSE U&'digest\00A0'
    || left(encode(sha256(secret || sha256(convert_to(key, 'UTF8'))), 'hex'), 32) END;

-- There from a repair until the sender has read the webhooks that came before it.
CREATE TABLE sendtrail.restore (
    only_row    boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    repaired_at timestamptz NOT NULL
);

-- Events that the sender has read before the archiver, which remembers them from then on.
CREATE TABLE sendtrail.sender_seen (
    event_id    text COLLATE "C" PRIMARY KEY,
    received_at timestamptz NOT NULL
);

CREATE INDEX sender_seen_by_time ON sendtrail.sender_seen (received_at);

ALTER TABLE sendtrail.sending_domains ADD was_verified boolean NOT NULL DEFAULT false;

-- It was `unknown`, and has been queued again.
ALTER TABLE sendtrail.outgoing ADD may_have_left boolean NOT NULL DEFAULT false;

CREATE INDEX domains_by_name ON sendtrail.domains (domain);

-- Whose a message is if its request named no tenant. Like its events, it is the domain's one
-- owner's when it leaves. A removal ends the ownership, but what had not left stays that tenant's.
CREATE FUNCTION sendtrail.sender_owner(sender text, requested_at timestamptz, left_at timestamptz)
RETURNS TABLE (tenant text) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT CASE WHEN min(owned.tenant) = max(owned.tenant) THEN min(owned.tenant) END
    FROM sendtrail.domains AS owned, LATERAL (
        SELECT coalesce(until > coalesce(left_at, now()), true) AS owns) AS judged
    WHERE domain = sender AND since <= coalesce(left_at, now())
      AND (owns OR (left_at IS NULL AND until > requested_at
                    AND (SELECT removed FROM sendtrail.tenants WHERE name = owned.tenant)))
    GROUP BY owns ORDER BY owns DESC LIMIT 1;
END;

CREATE OR REPLACE VIEW sendtrail.messages AS
SELECT id, mode,
       coalesce(tenant, CASE WHEN domain IN (SELECT domain FROM sendtrail.domains) THEN
           (SELECT * FROM sendtrail.sender_owner(domain, created_at, accepted_at)) END
       ) COLLATE "C" AS tenant,
       idempotency_key, journey_id, step, recipient,
       CASE WHEN cause IS NULL THEN state ELSE 'held' END AS state,
       coalesce(cause, reason) AS reason,
       email_id, created_at, due_at, expires_at, accepted_at, ended_at
FROM sendtrail.outgoing
LEFT JOIN (SELECT cause FROM sendtrail.stoppage) AS stopped ON state = 'queued' AND due_at <= now();

CREATE OR REPLACE VIEW sendtrail.accepted_emails AS
SELECT email_id, recipient, tenant, accepted_at
FROM sendtrail.messages WHERE accepted_at IS NOT NULL AND email_id IS NOT NULL;
