-- The health check looks for these among any number of events that merely have no tenant.
DROP INDEX CONCURRENTLY IF EXISTS sendtrail.strays_blocked;

CREATE INDEX CONCURRENTLY strays_blocked ON sendtrail.strays (reason)
    WHERE reason IN ('tenant_cap', 'topic_refused') AND rescue_position_id IS NULL;
