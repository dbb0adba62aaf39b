CREATE TABLE sendtrail.archive (
    received_at timestamptz NOT NULL,
    created_at  timestamptz,
    event_id    text COLLATE "C" PRIMARY KEY,
    type        text, -- null when the body is no readable event
    source      text NOT NULL,
    tenant      text COLLATE "C",
    email_id    text COLLATE "C",
    recipients  text[] COLLATE "C" NOT NULL,
    tags        jsonb NOT NULL,
    body        bytea NOT NULL
) WITH (toast_tuple_target = 8160); -- Trying to compress an ordinary body doubles the cost of its row.

CREATE INDEX archive_by_time ON sendtrail.archive (received_at);
CREATE INDEX archive_by_tenant ON sendtrail.archive (tenant, received_at);
CREATE INDEX archive_by_email ON sendtrail.archive (email_id);
-- By its hash, which is cheaper to keep in order than the text. Nearly every event has one
-- recipient, and so stays out of the costlier index after this.
CREATE INDEX archive_by_recipient ON sendtrail.archive (hashtext(recipients[1]));
CREATE INDEX archive_by_recipients ON sendtrail.archive USING gin (recipients)
    WHERE cardinality(recipients) > 1;
CREATE INDEX archive_by_rarer_type ON sendtrail.archive (type, received_at)
    WHERE type NOT IN ('email.sent', 'email.delivered');

CREATE VIEW sendtrail.events AS
SELECT event_id, type, created_at, received_at, source, tenant, email_id, recipients, tags, body
FROM sendtrail.archive;
