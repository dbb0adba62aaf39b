ALTER TABLE sendtrail.outgoing
    ADD other_recipients text[] COLLATE "C", -- of to, cc and bcc, beside `recipient`
    ADD left_out text[] COLLATE "C", -- the recipients that were suppressed while others got it
    ADD tags text[] COLLATE "C", -- each as name=value
    ADD attachment_bytes integer, -- of its rows in `attachments`
    ADD key_tenant text COLLATE "C"; -- whose the idempotency key is, if not its tenant's

-- Why a permissive batch took only some of its emails, by their index.
ALTER TABLE sendtrail.sends ADD rejections json;

-- The JSON of a message's attachments as Resend takes it, in parts that are read one at a time.
CREATE TABLE sendtrail.attachments (
    message_id text COLLATE "C" NOT NULL,
    part       integer NOT NULL,
    content    bytea NOT NULL,
    PRIMARY KEY (message_id, part)
);

ALTER TABLE sendtrail.attachments ALTER content SET STORAGE EXTERNAL;

-- They go with the rest of the contents, whatever drops those.
CREATE FUNCTION sendtrail.drop_attachments() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    DELETE FROM sendtrail.attachments WHERE message_id = OLD.id;
    RETURN NULL;
END $$;

CREATE TRIGGER contents_dropped AFTER UPDATE OF email ON sendtrail.outgoing FOR EACH ROW
WHEN (OLD.attachment_bytes IS NOT NULL AND NEW.email IS NULL)
EXECUTE FUNCTION sendtrail.drop_attachments();

CREATE TRIGGER message_deleted AFTER DELETE ON sendtrail.outgoing FOR EACH ROW
WHEN (OLD.attachment_bytes IS NOT NULL) EXECUTE FUNCTION sendtrail.drop_attachments();

-- Mail that no journey made waits under one of two names that no journey can have.
CREATE OR REPLACE VIEW sendtrail.messages AS
SELECT id, mode,
       coalesce(tenant, CASE WHEN domain IN (SELECT domain FROM sendtrail.domains)
                               OR (SELECT max(tenant) FROM sendtrail.default_tenants) IS NOT NULL
           THEN (SELECT * FROM sendtrail.sender_owner(domain, created_at, accepted_at)) END
       ) COLLATE "C" AS tenant,
       idempotency_key,
       CASE WHEN journey_id NOT IN ('', '+attachments') THEN journey_id END AS journey_id,
       step, recipient,
       CASE WHEN cause IS NULL THEN state ELSE 'held' END AS state,
       coalesce(cause, reason) AS reason,
       email_id, created_at, due_at, expires_at, accepted_at, ended_at,
       other_recipients, recipient || other_recipients AS recipients,
       coalesce(left_out, '{}') AS left_out
FROM sendtrail.outgoing
LEFT JOIN (SELECT cause FROM sendtrail.stoppage) AS stopped ON state = 'queued' AND due_at <= now();

CREATE OR REPLACE VIEW sendtrail.accepted_emails AS
SELECT email_id, address AS recipient, tenant, accepted_at
FROM sendtrail.messages, unnest(recipients) AS address
WHERE accepted_at IS NOT NULL AND email_id IS NOT NULL AND address <> ALL(left_out);
