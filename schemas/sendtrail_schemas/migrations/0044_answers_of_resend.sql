ALTER TABLE sendtrail.inquiries
    ADD answered_at timestamptz, -- when `last_event` last changed
    ADD kept_until timestamptz; -- of a scheduled email, which has no gap to keep it here
