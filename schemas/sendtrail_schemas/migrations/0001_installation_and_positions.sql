CREATE DOMAIN sendtrail.format AS text CHECK (VALUE IN ('avro', 'json'));

CREATE TABLE sendtrail.installation (
    only_row     boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    mode         text NOT NULL CHECK (mode IN ('live', 'sandbox')),
    installed_at timestamptz NOT NULL DEFAULT now(),
    format       sendtrail.format NOT NULL -- the unrouted topic's
);

-- How far each consumer has read each partition. The id names one reading of one log, so an
-- offset paired with it cannot be mistaken for the same offset of a topic that was made anew.
CREATE TABLE sendtrail.positions (
    id          integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    consumer    text NOT NULL,
    topic_id    text NOT NULL,
    partition   integer NOT NULL,
    next_offset bigint NOT NULL DEFAULT 0,
    lost        bigint NOT NULL DEFAULT 0, -- records that Kafka dropped before they were read
    -- For the router, which commits to Kafka in between: how far it has claimed, and why it waits
    -- for `repair`.
    claimed_to  bigint NOT NULL DEFAULT 0,
    damage      text,
    UNIQUE (consumer, topic_id, partition)
);

-- The consumer has handled every event that was acknowledged before this time.
CREATE TABLE sendtrail.watermarks (
    consumer  text PRIMARY KEY,
    watermark timestamptz NOT NULL
);
