CREATE TABLE sendtrail.sign_ins (
    name       text PRIMARY KEY,
    role       text NOT NULL CHECK (role IN ('admin', 'viewer')),
    created_at timestamptz NOT NULL DEFAULT now(),
    last_used_at timestamptz
);

-- A link opens sessions. Only digests are kept of either.
CREATE TABLE sendtrail.sign_in_tokens (
    digest     bytea PRIMARY KEY,
    kind       text NOT NULL CHECK (kind IN ('link', 'session')),
    name       text NOT NULL REFERENCES sendtrail.sign_ins ON DELETE CASCADE,
    expires_at timestamptz NOT NULL
);

-- Each change made in the console. The row is written first, and its outcome added.
CREATE TABLE sendtrail.activity (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at      timestamptz NOT NULL DEFAULT now(),
    name    text NOT NULL,
    action  text NOT NULL,
    outcome text
);

-- The highest lag and number of gaps seen in each period.
CREATE TABLE sendtrail.readings (
    grain  text COLLATE "C" NOT NULL,
    tenant text COLLATE "C" NOT NULL, -- empty for all
    period timestamptz NOT NULL,
    name   text NOT NULL,
    value  bigint NOT NULL,
    PRIMARY KEY (grain, tenant, period, name)
);
