-- The mail that waits, by tenant, sending domain and journey, which take turns.
DROP INDEX CONCURRENTLY IF EXISTS sendtrail.outgoing_by_queue;
CREATE INDEX CONCURRENTLY outgoing_by_queue
ON sendtrail.outgoing (coalesce(tenant, ''), domain, journey_id, due_at) WHERE state = 'queued';
