-- The version before took whatever Resend gave for an event's payload, such as {"expired": true},
-- and so proved the archive complete without the event. Its time was not kept, but Resend lists
-- none for over 30 days.
INSERT INTO sendtrail.unprovable (cause, since, until, events)
SELECT 'expired',
       greatest(min(received_at) - interval '31 days', (SELECT installed_at FROM sendtrail.installation)),
       max(received_at), count(*)
FROM sendtrail.strays, LATERAL (
    SELECT received_at, source, type FROM sendtrail.archive WHERE event_id = strays.event_id LIMIT 1
) AS stored
WHERE dead AND type IS NULL AND source = 'fetched'
HAVING count(*) > 0;
