-- A tenant asks for its bounces among millions of its own deliveries, and of others' bounces.
DROP INDEX CONCURRENTLY IF EXISTS sendtrail.archive_by_tenant_and_rarer_type;

CREATE INDEX CONCURRENTLY archive_by_tenant_and_rarer_type
    ON sendtrail.archive (tenant, type, received_at)
    WHERE type NOT IN ('email.sent', 'email.delivered');
