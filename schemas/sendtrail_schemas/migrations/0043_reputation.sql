ALTER TABLE sendtrail.pauses
    ADD tenant text COLLATE "C" NOT NULL DEFAULT '', -- narrows a journey or a tag, unless empty
    ADD reason text, -- null unless the pause is automatic
    DROP CONSTRAINT pauses_scope_check,
    ADD CHECK (scope IN ('all', 'tenant', 'journey', 'tag')),
    DROP CONSTRAINT pauses_pkey,
    ADD PRIMARY KEY (scope, name, tenant);

-- When an operator last ended a pause. Automatic pausing judges only the mail that left since.
CREATE TABLE sendtrail.resumptions (
    tenant     text COLLATE "C" PRIMARY KEY, -- empty for a pause that was not one tenant's
    resumed_at timestamptz NOT NULL
);

CREATE TABLE sendtrail.caps (
    tenant          text COLLATE "C" PRIMARY KEY REFERENCES sendtrail.tenants ON DELETE CASCADE,
    emails_per_hour integer NOT NULL CHECK (emails_per_hour > 0)
);

-- What each batch of the last hour has used of a cap.
CREATE TABLE sendtrail.cap_usage (
    used_at  timestamptz NOT NULL DEFAULT now(),
    emails   integer NOT NULL,
    batch_id text NOT NULL,
    tenant   text COLLATE "C" NOT NULL REFERENCES sendtrail.caps ON DELETE CASCADE,
    PRIMARY KEY (batch_id, tenant)
);

CREATE INDEX cap_usage_by_tenant ON sendtrail.cap_usage (tenant, used_at);
