-- Whose a message is if its request named no tenant. Like its events, it is the domain's one
-- owner's when it leaves. A removal ends the ownership, but what had not left stays that tenant's.
-- What can be no other's is the default tenant's, unless that was removed: its removal must not
-- cancel all mail that names no tenant.
CREATE OR REPLACE FUNCTION sendtrail.sender_owner(
    sender text, requested_at timestamptz, left_at timestamptz)
RETURNS TABLE (tenant text) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT claims.tenant FROM (
        SELECT CASE WHEN min(owned.tenant) = max(owned.tenant) THEN min(owned.tenant) END, owns
        FROM sendtrail.domains AS owned, LATERAL (
            SELECT coalesce(until > coalesce(left_at, now()), true) AS owns) AS judged
        WHERE domain = sender AND since <= coalesce(left_at, now())
          AND (owns OR (left_at IS NULL AND until > requested_at
                        AND (SELECT removed FROM sendtrail.tenants WHERE name = owned.tenant)))
        GROUP BY owns
        UNION ALL
        SELECT chosen.tenant, NULL FROM (
            SELECT tenant FROM sendtrail.default_tenants WHERE since <= coalesce(left_at, now())
            ORDER BY since DESC LIMIT 1) AS chosen
        WHERE chosen.tenant IS NOT NULL AND NOT EXISTS (
            SELECT FROM sendtrail.tenants WHERE removed AND name = ANY(
                chosen.tenant || ARRAY(SELECT tenant FROM sendtrail.domains WHERE domain = sender)))
    ) AS claims (tenant, owns)
    ORDER BY owns DESC NULLS LAST LIMIT 1;
END;

CREATE OR REPLACE VIEW sendtrail.messages AS
SELECT id, mode,
       coalesce(tenant, CASE WHEN domain IN (SELECT domain FROM sendtrail.domains)
                               OR (SELECT max(tenant) FROM sendtrail.default_tenants) IS NOT NULL
           THEN (SELECT * FROM sendtrail.sender_owner(domain, created_at, accepted_at)) END
       ) COLLATE "C" AS tenant,
       idempotency_key, journey_id, step, recipient,
       CASE WHEN cause IS NULL THEN state ELSE 'held' END AS state,
       coalesce(cause, reason) AS reason,
       email_id, created_at, due_at, expires_at, accepted_at, ended_at
FROM sendtrail.outgoing
LEFT JOIN (SELECT cause FROM sendtrail.stoppage) AS stopped ON state = 'queued' AND due_at <= now();
