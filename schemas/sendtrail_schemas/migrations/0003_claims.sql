-- Which copy of an event is the one to route: the record at this offset of this position's log.
CREATE TABLE sendtrail.claims (
    received_at   timestamptz NOT NULL,
    record_offset bigint NOT NULL,
    position_id   integer NOT NULL,
    event_id      text COLLATE "C" PRIMARY KEY
);

CREATE INDEX claims_by_time ON sendtrail.claims (received_at);
