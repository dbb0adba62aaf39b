-- When the next request may go to Resend, from any process: of any kind, and of all but sends.
CREATE TABLE sendtrail.pace (
    lane    text PRIMARY KEY,
    free_at timestamptz NOT NULL DEFAULT now()
);

INSERT INTO sendtrail.pace VALUES ('account'), ('background');

-- How the reconciler last fared.
CREATE TABLE sendtrail.reconciler (
    only_row  boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    worked_at timestamptz NOT NULL,
    rate      double precision NOT NULL, -- requests a second
    obstacle  text,
    detail    text
);

-- Our webhook, as it was last seen.
CREATE TABLE sendtrail.webhook (
    only_row           boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    id                 text NOT NULL,
    seen_at            timestamptz NOT NULL,
    enabled            boolean NOT NULL,
    unsubscribed       text[] NOT NULL,
    secret_held        boolean NOT NULL,
    ids_match          boolean NOT NULL DEFAULT false, -- an id that it lists came as a webhook
    unanswered_replays integer NOT NULL DEFAULT 0, -- since the last that arrived
    probed_at          timestamptz
);

-- Each event that our webhook lists, created from `since` to `checked_until`, is either archived or
-- in `missing`. A walk goes down the list from its head, and at its end moves `checked_until` up.
CREATE TABLE sendtrail.checkpoint (
    only_row        boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    since           timestamptz NOT NULL,
    floor           timestamptz NOT NULL, -- later than `since` if the webhook was replaced
    checked_until   timestamptz NOT NULL,
    due_at          timestamptz NOT NULL DEFAULT now(), -- of the next page, or of its lease's end
    leased          boolean NOT NULL DEFAULT false,
    keeping_up      boolean NOT NULL DEFAULT true,
    last_began_at   timestamptz, -- the last walk that ended
    last_head       text, -- its first event, until the present walk has passed it
    -- The walk that is under way.
    began_at        timestamptz,
    head            text,
    reaches         timestamptz,
    cursor          text
);

CREATE TABLE sendtrail.missing (
    created_at timestamptz NOT NULL,
    listed_at  timestamptz NOT NULL DEFAULT now(),
    due_at     timestamptz NOT NULL, -- for the next try, by the archiver's watermark
    tries      integer NOT NULL DEFAULT 0,
    replayed   boolean NOT NULL DEFAULT false,
    event_id   text COLLATE "C" PRIMARY KEY,
    webhook_id text NOT NULL,
    status     text NOT NULL, -- Resend's, when it was listed
    urgency    integer GENERATED ALWAYS AS (
        CASE WHEN tries > 0 THEN 0 WHEN status = 'failed' THEN 1
             WHEN status IN ('pending', 'attempting') THEN 3 ELSE 2 END) STORED
);

CREATE INDEX missing_by_urgency ON sendtrail.missing (urgency, created_at);

-- Times for which Resend's list proves nothing.
CREATE TABLE sendtrail.unprovable (
    cause  text NOT NULL,
    since  timestamptz NOT NULL,
    until  timestamptz, -- null while it lasts
    events integer NOT NULL DEFAULT 0 -- known to be lost for good
);

CREATE UNIQUE INDEX unprovable_now ON sendtrail.unprovable (cause) WHERE until IS NULL;

-- What Resend says of the emails that have a gap.
CREATE TABLE sendtrail.inquiries (
    email_id   text COLLATE "C" PRIMARY KEY,
    noticed_at timestamptz NOT NULL DEFAULT now(),
    due_at     timestamptz NOT NULL,
    last_event text -- 'not_found' if Resend knows no such email
);

CREATE INDEX inquiries_by_turn ON sendtrail.inquiries (due_at);

CREATE VIEW sendtrail.diagnosed_gaps AS
SELECT gaps.*, last_event,
       CASE WHEN last_event IS NULL THEN NULL
            WHEN last_event IN ('not_found', 'canceled') THEN last_event
            WHEN kind = 'no_sent' THEN 'event_lost'
            WHEN last_event IN ('queued', 'scheduled', 'sent') THEN 'mail_stuck'
            -- Resend has one state for the whole email, which may be another recipient's.
            WHEN (SELECT count(*) FROM sendtrail.deliveries
                  WHERE email_id = gaps.email_id AND recipient <> '') > 1 THEN 'unclear'
            WHEN last_event = 'delivery_delayed' THEN 'mail_stuck'
            WHEN last_event IN ('delivered', 'bounced', 'failed', 'suppressed',
                                'opened', 'clicked', 'complained') THEN 'event_lost'
            ELSE 'unclear' END AS diagnosis
FROM sendtrail.gaps LEFT JOIN sendtrail.inquiries USING (email_id);
