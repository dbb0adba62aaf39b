-- A tenant's messages. One that names no tenant belongs to the owner of its sending domain.
DROP INDEX CONCURRENTLY IF EXISTS sendtrail.outgoing_by_owner;
CREATE INDEX CONCURRENTLY outgoing_by_owner
ON sendtrail.outgoing (coalesce(tenant, '@' || domain), mode, id);

-- A test key sees only these, among any number of live ones.
DROP INDEX CONCURRENTLY IF EXISTS sendtrail.outgoing_of_tests;
CREATE INDEX CONCURRENTLY outgoing_of_tests ON sendtrail.outgoing (id) WHERE mode = 'test';
