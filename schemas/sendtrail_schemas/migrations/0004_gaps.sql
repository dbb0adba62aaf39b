-- What is known of one email's way to one recipient. Each time is the earliest receipt of such
-- news, so the row does not depend on the order of arrival.
CREATE TABLE sendtrail.deliveries (
    email_created_at timestamptz NOT NULL,
    accepted_at      timestamptz, -- by Resend, from our own sender
    sent_at          timestamptz,
    delayed_at       timestamptz,
    ended_at         timestamptz, -- any outcome
    answered_at      timestamptz, -- an outcome that proves a send: delivered or bounced
    dismissed_at     timestamptz,
    email_id         text COLLATE "C" NOT NULL,
    recipient        text COLLATE "C" NOT NULL, -- empty when the event named nobody
    tenant           text COLLATE "C",
    PRIMARY KEY (email_id, recipient)
);

CREATE INDEX deliveries_by_age ON sendtrail.deliveries (email_created_at);
CREATE INDEX deliveries_without_outcome
    ON sendtrail.deliveries (least(accepted_at, sent_at, delayed_at))
    WHERE ended_at IS NULL AND dismissed_at IS NULL;
CREATE INDEX deliveries_without_send ON sendtrail.deliveries (answered_at)
    WHERE sent_at IS NULL AND answered_at IS NOT NULL AND dismissed_at IS NULL;

-- The running monitor's setting, so that every reader of the view judges as it does.
CREATE TABLE sendtrail.gap_policy (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    slo      interval NOT NULL,
    -- The monitor knows of all that the sender got accepted before this.
    sends_read_until timestamptz NOT NULL DEFAULT 'epoch'
);

CREATE TABLE sendtrail.tenant_slos (
    tenant text COLLATE "C" PRIMARY KEY,
    slo    interval NOT NULL
);

CREATE VIEW sendtrail.gap_horizon AS
SELECT watermark,
       watermark - least(slo, (SELECT min(slo) FROM sendtrail.tenant_slos)) AS overdue_before,
       greatest(installed_at, watermark - interval '45 days') AS oldest_email
FROM sendtrail.watermarks, sendtrail.gap_policy, sendtrail.installation
WHERE consumer = 'gap-monitor';

-- The waits that are past the shortest SLO of any tenant.
CREATE VIEW sendtrail.long_waits AS
SELECT email_id, recipient, tenant,
       CASE WHEN delayed_at + interval '14 hours' > (SELECT watermark FROM sendtrail.gap_horizon)
            THEN 'delayed' ELSE 'no_outcome' END AS kind,
       least(accepted_at, sent_at, delayed_at) AS since,
       delayed_at + interval '14 hours' AS given_up_at -- by Resend
FROM sendtrail.deliveries AS waiting
WHERE ended_at IS NULL AND dismissed_at IS NULL
  AND least(accepted_at, sent_at, delayed_at) < (SELECT overdue_before FROM sendtrail.gap_horizon)
  AND email_created_at >= (SELECT oldest_email FROM sendtrail.gap_horizon)
  -- Any outcome ends a send that named nobody; one that names nobody ends an only recipient's wait.
  AND NOT (
      SELECT bool_or(ended_at IS NOT NULL)
             AND (waiting.recipient = '' OR count(*) FILTER (WHERE recipient <> '') = 1)
      FROM sendtrail.deliveries WHERE email_id = waiting.email_id)
UNION ALL
SELECT email_id, recipient, tenant, 'no_sent', answered_at, NULL
FROM sendtrail.deliveries AS answered
WHERE sent_at IS NULL AND dismissed_at IS NULL
  AND answered_at < (SELECT overdue_before FROM sendtrail.gap_horizon)
  AND email_created_at >= (SELECT oldest_email FROM sendtrail.gap_horizon)
  -- Copied recipients have outcomes but are named in no send, so this is judged per email.
  AND NOT EXISTS (
      SELECT FROM sendtrail.deliveries WHERE email_id = answered.email_id AND sent_at IS NOT NULL);

CREATE VIEW sendtrail.gaps AS
SELECT * FROM (
    SELECT email_id, recipient, tenant, kind, since,
           greatest(since + coalesce(slo, (SELECT slo FROM sendtrail.gap_policy)),
                    CASE WHEN kind = 'no_outcome' THEN given_up_at END) AS opened_at
    FROM sendtrail.long_waits LEFT JOIN sendtrail.tenant_slos USING (tenant)
) AS waits
WHERE opened_at <= (SELECT watermark FROM sendtrail.gap_horizon);
