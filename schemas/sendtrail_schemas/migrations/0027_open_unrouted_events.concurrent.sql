-- Listing unrouted events must not read through all that were dismissed or redriven.
DROP INDEX CONCURRENTLY IF EXISTS sendtrail.strays_open;

CREATE INDEX CONCURRENTLY strays_open ON sendtrail.strays (position_id, record_offset)
    WHERE rescue_position_id IS NULL AND dismissed_at IS NULL;
