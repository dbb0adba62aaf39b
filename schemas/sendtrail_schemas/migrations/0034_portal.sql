-- A link to a tenant's portal opens sessions. Only digests are kept of either.
CREATE TABLE sendtrail.portal_tokens (
    digest     bytea PRIMARY KEY,
    kind       text NOT NULL CHECK (kind IN ('link', 'session')),
    tenant     text COLLATE "C" NOT NULL REFERENCES sendtrail.tenants ON DELETE CASCADE,
    role       text NOT NULL CHECK (role IN ('admin', 'viewer')),
    keys       boolean NOT NULL,
    return_url text,
    made_by    text NOT NULL, -- a person's name or a key's id
    expires_at timestamptz NOT NULL
);
CREATE INDEX portal_tokens_by_tenant ON sendtrail.portal_tokens (tenant);
CREATE INDEX portal_tokens_by_expiry ON sendtrail.portal_tokens (expires_at);
