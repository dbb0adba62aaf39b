-- The answers to changes that came with an Idempotency-Key. The id, the fingerprint and the answer
-- are all keyed by the caller's API key, of which the database holds only a digest.
CREATE TABLE sendtrail.api_answers (
    id          bytea PRIMARY KEY,
    fingerprint bytea NOT NULL,
    attempt     uuid NOT NULL,
    answer      bytea, -- null until the change is done, and empty once it is erased
    mentions    text[], -- digests of the addresses in the answer, for an erasure to find it by
    received_at timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX api_answers_by_time ON sendtrail.api_answers (received_at);
