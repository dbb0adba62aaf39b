-- What a backfill has found in Resend's lists and not yet dealt with.
CREATE TABLE sendtrail.backfill_events (
    job_id     text COLLATE "C" NOT NULL REFERENCES sendtrail.jobs ON DELETE CASCADE,
    role       text NOT NULL CHECK (role IN ('wanted', 'seam', 'lost')),
    event_id   text COLLATE "C" NOT NULL,
    webhook_id text NOT NULL,
    type       text NOT NULL,
    status     text NOT NULL,
    created_at timestamptz NOT NULL,
    digest     bytea, -- of the payload, once one at the seam has been fetched
    shared     boolean NOT NULL DEFAULT false, -- the other webhook lists it under the same id
    PRIMARY KEY (job_id, role, event_id)
);
CREATE INDEX backfill_events_by_age ON sendtrail.backfill_events (job_id, role, created_at);

-- Checksums of the addresses in the outcome, by which an erasure finds it. Null if not known.
-- Only people wrote to this table so far, so it is small enough to be indexed here.
ALTER TABLE sendtrail.activity ADD COLUMN mentions bigint[];
CREATE INDEX activity_by_mention ON sendtrail.activity USING gin (mentions);
CREATE INDEX activity_unread ON sendtrail.activity (id) WHERE mentions IS NULL;
CREATE INDEX activity_by_name ON sendtrail.activity (name, id);
CREATE INDEX activity_by_time ON sendtrail.activity (at);
