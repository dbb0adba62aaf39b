-- Ids of events that have left the archive, so that they do not come back.
CREATE TABLE sendtrail.forgotten (
    event_id    text COLLATE "C" PRIMARY KEY,
    received_at timestamptz -- null if it was erased, and then the id is kept for ever
);

CREATE INDEX forgotten_by_time ON sendtrail.forgotten (received_at) WHERE received_at IS NOT NULL;

CREATE VIEW sendtrail.known_events AS
SELECT event_id, source FROM sendtrail.archive
UNION ALL SELECT event_id, 'forgotten' FROM sendtrail.forgotten;

CREATE TABLE sendtrail.erasure_key (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    key      bytea NOT NULL DEFAULT uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())
);

INSERT INTO sendtrail.erasure_key DEFAULT VALUES;

-- Changed only together with `rules_version`.
CREATE TABLE sendtrail.erasures (
    digest    text COLLATE "C" PRIMARY KEY,
    erased_at timestamptz NOT NULL
);

CREATE FUNCTION sendtrail.address_digest(address text) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT 'erased:' || encode(sha256(key || convert_to(address, 'UTF8')), 'hex')
        FROM sendtrail.erasure_key);

-- What stands for an address in the list of suppressions.
CREATE FUNCTION sendtrail.suppression_key(address text) RETURNS text LANGUAGE sql STABLE
RETURN CASE WHEN NOT EXISTS (SELECT FROM sendtrail.erasures) THEN address
            ELSE coalesce((SELECT digest FROM sendtrail.erasures
                           WHERE digest = (SELECT sendtrail.address_digest(address))), address) END;
