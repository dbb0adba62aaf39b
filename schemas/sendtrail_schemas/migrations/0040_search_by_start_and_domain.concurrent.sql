-- With the tenant, so that one tenant's search passes the others' events without reading them.
DROP INDEX CONCURRENTLY IF EXISTS sendtrail.archive_by_address;
CREATE INDEX CONCURRENTLY archive_by_address ON sendtrail.archive ((recipients[1]), tenant);

DROP INDEX CONCURRENTLY IF EXISTS sendtrail.archive_by_domain;
CREATE INDEX CONCURRENTLY archive_by_domain
    ON sendtrail.archive (split_part(recipients[1], '@', -1), (recipients[1]), tenant);

DROP INDEX CONCURRENTLY IF EXISTS sendtrail.archive_by_search_term;
CREATE INDEX CONCURRENTLY archive_by_search_term
    ON sendtrail.archive USING gin (sendtrail.search_terms(recipients))
    WHERE cardinality(recipients) > 1;

-- The first index above serves every query that this one did.
DROP INDEX CONCURRENTLY IF EXISTS sendtrail.archive_by_recipient;

DROP INDEX CONCURRENTLY IF EXISTS sendtrail.outgoing_by_recipient_domain;
CREATE INDEX CONCURRENTLY outgoing_by_recipient_domain
    ON sendtrail.outgoing (split_part(recipient, '@', -1));

DROP INDEX CONCURRENTLY IF EXISTS sendtrail.suppressions_by_domain;
CREATE INDEX CONCURRENTLY suppressions_by_domain
    ON sendtrail.suppressions (split_part(address, '@', -1), address);

DROP INDEX CONCURRENTLY IF EXISTS sendtrail.outgoing_by_search_term;
CREATE INDEX CONCURRENTLY outgoing_by_search_term
    ON sendtrail.outgoing USING gin (sendtrail.search_terms(other_recipients))
    WHERE other_recipients IS NOT NULL;
