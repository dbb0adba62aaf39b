CREATE TABLE sendtrail.endpoints (
    id               text COLLATE "C" PRIMARY KEY,
    tenant           text COLLATE "C" REFERENCES sendtrail.tenants ON DELETE CASCADE,
    route            text REFERENCES sendtrail.routes ON DELETE CASCADE,
    url              text NOT NULL,
    description      text,
    types            text[] NOT NULL,
    tags             jsonb NOT NULL,
    headers          jsonb NOT NULL,
    rate_limit       integer CHECK (rate_limit > 0),
    ordered          boolean NOT NULL,
    secret           text NOT NULL,
    old_secret       text,
    old_secret_until timestamptz,
    starts_at        timestamptz NOT NULL,
    created_at       timestamptz NOT NULL,
    disabled_reason  text CHECK (disabled_reason IN ('requested', 'gone', 'failing', 'removed')),
    version          bigint GENERATED ALWAYS AS IDENTITY, -- new with each change
    CHECK ((tenant IS NULL) <> (route IS NULL))
);

CREATE INDEX endpoints_by_tenant ON sendtrail.endpoints (tenant, created_at, id);

CREATE TABLE sendtrail.pushers (
    id          text COLLATE "C" PRIMARY KEY,
    seen_at     timestamptz NOT NULL,
    applied_at  timestamptz, -- It has applied each change to an endpoint from before this time.
    lag_seconds float NOT NULL
);

-- How far each endpoint has come. Only the pusher that is named here may advance it.
CREATE TABLE sendtrail.endpoint_progress (
    endpoint_id     text COLLATE "C" PRIMARY KEY REFERENCES sendtrail.endpoints ON DELETE CASCADE,
    pusher          text COLLATE "C",
    position        jsonb NOT NULL,
    last_success_at timestamptz,
    failing_since   timestamptz,
    last_error      text,
    paused_until    timestamptz
) WITH (fillfactor = 50);

-- Events to send apart from an endpoint's position: those that failed, and those asked for again.
-- The archive has their bodies, so erasure and retention need not know of a copy.
CREATE TABLE sendtrail.push_queue (
    id              bigint GENERATED ALWAYS AS IDENTITY,
    endpoint_id     text COLLATE "C" NOT NULL REFERENCES sendtrail.endpoints ON DELETE CASCADE,
    event_id        text COLLATE "C" NOT NULL,
    type            text NOT NULL,
    received_at     timestamptz NOT NULL,
    attempts        integer NOT NULL DEFAULT 0,
    first_failed_at timestamptz,
    due_at          timestamptz, -- null once it is listed as failed
    not_before      timestamptz, -- from Retry-After
    last_error      text,
    urgent          boolean NOT NULL DEFAULT false, -- A person is waiting for this one attempt.
    test_body       bytea,
    PRIMARY KEY (event_id, endpoint_id)
);

CREATE INDEX push_queue_in_order ON sendtrail.push_queue (endpoint_id, id);
CREATE INDEX push_queue_by_due_time ON sendtrail.push_queue (endpoint_id, due_at)
    WHERE due_at IS NOT NULL;
CREATE INDEX push_queue_urgent ON sendtrail.push_queue (endpoint_id) WHERE urgent;

-- It has no foreign key, which would cost a look-up for each row. The pushers delete orphans.
CREATE TABLE sendtrail.push_attempts (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    attempted_at timestamptz NOT NULL,
    number       integer NOT NULL,
    duration_ms  integer NOT NULL,
    status       smallint,
    succeeded    boolean NOT NULL,
    endpoint_id  text COLLATE "C" NOT NULL,
    event_id     text COLLATE "C" NOT NULL,
    type         text NOT NULL,
    response     text,
    error        text
);

CREATE INDEX push_attempts_by_endpoint ON sendtrail.push_attempts (endpoint_id, id);
CREATE INDEX push_attempts_by_event ON sendtrail.push_attempts (event_id);
CREATE INDEX push_attempts_failed ON sendtrail.push_attempts (endpoint_id, id) WHERE NOT succeeded;
