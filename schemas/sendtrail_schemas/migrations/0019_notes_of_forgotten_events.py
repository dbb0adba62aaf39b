"""Delete the notes of unrouted events that have left the archive, for their age or by erasure.

An event that is yet to be archived has a claim, and so its note stays.
"""

from sendtrail.infra.database import Database, transaction

_STEP = """
    WITH page AS (
        SELECT event_id FROM sendtrail.strays WHERE event_id > %s ORDER BY event_id LIMIT 5000),
    deleted AS (
        DELETE FROM sendtrail.strays WHERE event_id = ANY(ARRAY(
            SELECT event_id FROM page
            WHERE coalesce(
                (SELECT source = 'forgotten' FROM sendtrail.known_events
                 WHERE event_id = page.event_id LIMIT 1),
                (SELECT false FROM sendtrail.claims WHERE event_id = page.event_id),
                true))))
    SELECT max(event_id) FROM page
"""


def migrate(db: Database) -> None:
    after = ""
    while after is not None:
        with transaction(db):
            [[after]] = db.execute(_STEP, [after])
