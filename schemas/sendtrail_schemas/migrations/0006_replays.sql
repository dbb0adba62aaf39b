-- Events that reached no tenant. Like claims, rows are written before Kafka's commit, so each
-- names the record that it speaks of, and holds only once the router's position has passed it.
CREATE TABLE sendtrail.strays (
    event_id           text COLLATE "C" PRIMARY KEY,
    dead               boolean NOT NULL,
    reason             text NOT NULL,
    position_id        integer NOT NULL,
    record_offset      bigint NOT NULL,
    -- The replayed record that brought it to a tenant after all.
    rescue_position_id integer,
    rescue_offset      bigint
);

CREATE INDEX strays_by_record ON sendtrail.strays (position_id, record_offset);
CREATE INDEX strays_by_rescue ON sendtrail.strays (rescue_position_id, rescue_offset)
    WHERE rescue_position_id IS NOT NULL;

CREATE VIEW sendtrail.unrouted AS
SELECT event_id, dead, reason, position_id, record_offset
FROM sendtrail.strays
WHERE rescue_position_id IS NULL
  AND NOT EXISTS (
      SELECT FROM sendtrail.positions WHERE id = position_id AND next_offset <= record_offset);

CREATE TABLE sendtrail.replays (
    id               text PRIMARY KEY,
    selection        jsonb NOT NULL,
    started_at       timestamptz NOT NULL DEFAULT now(), -- later events are no part of it
    -- The last event that Kafka has acknowledged.
    last_received_at timestamptz,
    last_event_id    text,
    sent             bigint NOT NULL DEFAULT 0,
    finished_at      timestamptz
);
