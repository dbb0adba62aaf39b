-- The job that runs a replay, or that ran it last, and the most events that it may send a second.
ALTER TABLE sendtrail.replays ADD job_id text, ADD rate float;

-- Events of `tenant` that are received from `since` on are `target`'s. A job moves earlier ones.
CREATE TABLE sendtrail.merges (
    tenant   text COLLATE "C" PRIMARY KEY,
    target   text COLLATE "C" NOT NULL CHECK (target <> tenant),
    since    timestamptz NOT NULL,
    job_id   text,
    finished boolean NOT NULL DEFAULT false
);

-- Each value that SENDTRAIL_DEFAULT_TENANT has had, so that all services judge an event alike.
CREATE TABLE sendtrail.default_tenants (
    since  timestamptz PRIMARY KEY,
    tenant text COLLATE "C"
);

ALTER TABLE sendtrail.strays
    ADD noted_at timestamptz NOT NULL DEFAULT now(), ADD dismissed_at timestamptz;

CREATE OR REPLACE VIEW sendtrail.unrouted AS
SELECT event_id, dead, reason, position_id, record_offset, noted_at
FROM sendtrail.strays
WHERE rescue_position_id IS NULL AND dismissed_at IS NULL
  AND NOT EXISTS (
      SELECT FROM sendtrail.positions WHERE id = position_id AND next_offset <= record_offset);
