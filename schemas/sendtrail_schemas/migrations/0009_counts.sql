-- What each of the archiver's batches added. It only appends here, so replicas never wait.
CREATE TABLE sendtrail.new_counts (
    minute  timestamptz NOT NULL,
    seconds integer NOT NULL, -- for a delivery, the most that it took; otherwise 0
    events  integer NOT NULL,
    tenant  text COLLATE "C" NOT NULL, -- empty for none
    type    text COLLATE "C" NOT NULL
);

CREATE TABLE sendtrail.counts (
    grain   text COLLATE "C" NOT NULL,
    of_all  boolean NOT NULL, -- the sum of all tenants
    tenant  text COLLATE "C" NOT NULL,
    period  timestamptz NOT NULL,
    type    text COLLATE "C" NOT NULL,
    seconds integer NOT NULL,
    events  bigint NOT NULL,
    PRIMARY KEY (grain, of_all, tenant, period, type, seconds)
) WITH (fillfactor = 70);

CREATE VIEW sendtrail.grains (grain, kept_since) AS
VALUES ('minute' COLLATE "C", now() - interval '2 hours'), ('hour', now() - interval '2 days'),
       ('day', '-infinity');

CREATE VIEW sendtrail.unfolded_counts AS
SELECT grain, of_all, CASE WHEN of_all THEN '' ELSE tenant END AS tenant,
       date_trunc(grain, minute, 'UTC') AS period, type, seconds, events::bigint
FROM sendtrail.new_counts, sendtrail.grains, (VALUES (true), (false)) AS scopes (of_all)
WHERE minute >= kept_since;

CREATE VIEW sendtrail.event_counts AS
SELECT * FROM sendtrail.counts UNION ALL SELECT * FROM sendtrail.unfolded_counts;

CREATE VIEW sendtrail.daily_counts AS
SELECT nullif(tenant, '') AS tenant, (period AT TIME ZONE 'UTC')::date AS day,
       coalesce(sum(events) FILTER (WHERE type = 'email.sent'), 0)::bigint AS sent,
       coalesce(sum(events) FILTER (WHERE type = 'email.delivered'), 0)::bigint AS delivered,
       coalesce(sum(events) FILTER (WHERE type = 'email.bounced'), 0)::bigint AS bounced,
       coalesce(sum(events) FILTER (WHERE type = 'email.complained'), 0)::bigint AS complained,
       coalesce(sum(events) FILTER (WHERE type = 'email.opened'), 0)::bigint AS opened,
       coalesce(sum(events) FILTER (WHERE type = 'email.clicked'), 0)::bigint AS clicked
FROM sendtrail.event_counts
WHERE grain = 'day' AND NOT of_all AND type LIKE 'email.%'
GROUP BY 1, 2 HAVING sum(events) > 0;

-- Not of the sends: one of those can have several recipients, each with an outcome.
CREATE VIEW sendtrail.daily_rates AS
SELECT tenant, day,
       delivered::float / nullif(delivered + bounced, 0) AS delivery_rate,
       bounced::float / nullif(delivered + bounced, 0) AS bounce_rate,
       complained::float / nullif(delivered + bounced, 0) AS complaint_rate
FROM sendtrail.daily_counts;
