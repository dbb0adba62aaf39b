-- Events of Sendtrail's own, until Kafka has them.
CREATE TABLE sendtrail.outbox (
    event_id text COLLATE "C" PRIMARY KEY,
    added_at timestamptz NOT NULL,
    event    bytea NOT NULL -- in JSON
);

CREATE INDEX outbox_by_time ON sendtrail.outbox (added_at);

-- Messages that ended without reaching Resend, until Kafka has their events. Each event is made
-- from its message as it is published, so erasing the message takes the event along.
CREATE TABLE sendtrail.endings (
    ended_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    message_id text COLLATE "C" NOT NULL REFERENCES sendtrail.outgoing ON DELETE CASCADE,
    state      text NOT NULL,
    reason     text,
    PRIMARY KEY (message_id, state)
);

CREATE INDEX endings_by_time ON sendtrail.endings (ended_at);

-- Resend tells of the mail that it has taken, and a removed tenant has no topic.
CREATE FUNCTION sendtrail.note_ending() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF NEW.mode = 'live' AND NEW.accepted_at IS NULL AND NEW.state IS DISTINCT FROM OLD.state
       AND NEW.reason IS DISTINCT FROM 'tenant_removed' THEN
        INSERT INTO sendtrail.endings (message_id, state, reason)
        VALUES (NEW.id, NEW.state, NEW.reason) ON CONFLICT DO NOTHING;
    END IF;
    RETURN NULL;
END $$;

-- A trigger, so that no way of ending a message can leave its event out.
CREATE TRIGGER message_ended AFTER INSERT OR UPDATE OF state ON sendtrail.outgoing FOR EACH ROW
WHEN (NEW.state IN ('suppressed', 'failed', 'expired', 'canceled', 'unknown'))
EXECUTE FUNCTION sendtrail.note_ending();
