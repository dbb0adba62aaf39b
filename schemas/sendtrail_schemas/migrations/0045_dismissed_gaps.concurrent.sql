DROP INDEX CONCURRENTLY IF EXISTS sendtrail.deliveries_dismissed;
CREATE INDEX CONCURRENTLY deliveries_dismissed ON sendtrail.deliveries (dismissed_at)
    WHERE dismissed_at IS NOT NULL;
