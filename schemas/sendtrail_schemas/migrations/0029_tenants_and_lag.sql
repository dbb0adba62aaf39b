ALTER TABLE sendtrail.tenants
    ADD confirmed   boolean NOT NULL DEFAULT false, -- by a person. Other signs count too.
    ADD holds_place boolean NOT NULL DEFAULT false; -- It counts toward the cap although removed.

ALTER TABLE sendtrail.routes ADD account text;

-- A tag makes no tenant of a name that matches one of these.
CREATE TABLE sendtrail.blocked_tenant_names (
    pattern    text COLLATE "C" PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT now()
);

-- The consumer groups of tenants and routes, as they were last measured.
CREATE TABLE sendtrail.consumer_groups (
    topic    text COLLATE "C" NOT NULL,
    group_id text COLLATE "C" NOT NULL,
    running  boolean NOT NULL,
    lag      bigint,
    exact    boolean NOT NULL,
    PRIMARY KEY (topic, group_id)
);

CREATE TABLE sendtrail.lag_measurement (
    only_row    boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    tried_at    timestamptz NOT NULL DEFAULT '-infinity',
    measured_at timestamptz -- null if the last try failed
);

INSERT INTO sendtrail.lag_measurement DEFAULT VALUES;
