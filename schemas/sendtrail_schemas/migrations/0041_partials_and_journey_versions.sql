-- These two change only together with `rules_version`.
CREATE TABLE sendtrail.partials (
    id         text COLLATE "C" NOT NULL,
    tenant     text COLLATE "C" NOT NULL, -- empty if it is shared
    definition json NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, id)
);

CREATE TABLE sendtrail.tenant_senders (
    tenant   text COLLATE "C" PRIMARY KEY,
    address  text NOT NULL,
    reply_to text
);

CREATE TABLE sendtrail.journey_versions (
    journey_id text COLLATE "C" NOT NULL REFERENCES sendtrail.journeys ON DELETE CASCADE,
    number     integer NOT NULL,
    tenant     text COLLATE "C", -- whose the journey was then
    definition json NOT NULL,
    saved_at   timestamptz NOT NULL,
    saved_by   text,
    PRIMARY KEY (journey_id, number)
);

INSERT INTO sendtrail.journey_versions (journey_id, number, tenant, definition, saved_at)
SELECT id, 1, tenant, definition, updated_at FROM sendtrail.journeys;
