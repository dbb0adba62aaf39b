CREATE TABLE sendtrail.tenants (
    name       text COLLATE "C" PRIMARY KEY,
    format     sendtrail.format NOT NULL,
    account    text,
    removed    boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE sendtrail.domains (
    domain text NOT NULL,
    tenant text COLLATE "C" NOT NULL REFERENCES sendtrail.tenants,
    since  timestamptz NOT NULL,
    until  timestamptz
);

CREATE UNIQUE INDEX domains_owned_now ON sendtrail.domains (domain, tenant) WHERE until IS NULL;

CREATE TABLE sendtrail.routes (
    name    text PRIMARY KEY,
    tags    jsonb NOT NULL,
    types   text[] NOT NULL,
    format  sendtrail.format NOT NULL,
    removed boolean NOT NULL
);

-- Changes with the three tables above, so that a service need read only this for each batch.
CREATE TABLE sendtrail.rules_version (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    version  bigint GENERATED ALWAYS AS IDENTITY
);

INSERT INTO sendtrail.rules_version DEFAULT VALUES;

-- Tenants that the router found, until the archiver has written them into the archive.
CREATE TABLE sendtrail.fills (
    event_id text COLLATE "C" PRIMARY KEY,
    tenant   text COLLATE "C" NOT NULL
);

-- Emails that bounced or drew a complaint, for the suppression that follows within moments,
-- perhaps before the archive has anything.
CREATE TABLE sendtrail.causes (
    email_id    text COLLATE "C" NOT NULL,
    tenant      text COLLATE "C" NOT NULL,
    received_at timestamptz NOT NULL,
    PRIMARY KEY (email_id, tenant)
);

CREATE INDEX causes_by_time ON sendtrail.causes (received_at);
