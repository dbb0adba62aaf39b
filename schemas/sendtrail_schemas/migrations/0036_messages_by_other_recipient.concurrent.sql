DROP INDEX CONCURRENTLY IF EXISTS sendtrail.outgoing_by_other_recipient;
CREATE INDEX CONCURRENTLY outgoing_by_other_recipient
ON sendtrail.outgoing USING gin (other_recipients) WHERE other_recipients IS NOT NULL;
