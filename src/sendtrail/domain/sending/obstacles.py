"""What keeps a message from leaving, as parts of queries."""

MESSAGES = """
    SELECT *, coalesce(
        tenant, (SELECT * FROM sendtrail.sender_owner(domain, created_at, NULL))) AS owner
    FROM sendtrail.outgoing
"""
# A merged name ends with the tenant that gets its events.
OF_A_REMOVED_TENANT = """
    owner IN (
        WITH RECURSIVE ended (name) AS (
            SELECT name COLLATE "C" FROM sendtrail.tenants
            WHERE removed AND name NOT IN (SELECT tenant FROM sendtrail.merges)
            UNION SELECT tenant FROM sendtrail.merges JOIN ended ON target = name)
        SELECT name FROM ended UNION ALL SELECT name FROM sendtrail.tenants WHERE removed)
"""
# For a row of MESSAGES that can never leave, the state to end it in and the reason. Otherwise null.
ENDING = f"""
    CASE WHEN {OF_A_REMOVED_TENANT} THEN ARRAY['canceled', 'tenant_removed']
         WHEN due_at > (SELECT archived_at FROM sendtrail.journeys WHERE id = journey_id)
             THEN ARRAY['canceled', 'journey_archived']
         WHEN expires_at <= clock_timestamp() THEN ARRAY['expired', 'expires_after']
         WHEN other_recipients IS NULL THEN
              (SELECT ARRAY['suppressed', reason] FROM sendtrail.suppressions
               WHERE address = (SELECT sendtrail.suppression_key(recipient)) AND reason <> '') END
"""


def has_tag(tag: str) -> str:
    """For a row of MESSAGES. One from version 0.1.0 has its tags only in its email's JSON."""
    in_json = f"""'{{"name":"' || replace({tag}, '=', '","value":"') || '"}}'"""
    return f"coalesce({tag} = ANY(tags), strpos(email, {in_json}) > 0)"


# For a row of MESSAGES. A tenant's pause also holds the mail of the names merged into it.
IS_PAUSED = f"""
    EXISTS (
        WITH RECURSIVE paused (scope, name, whose) AS (
            SELECT scope, name, CASE scope WHEN 'tenant' THEN name ELSE tenant END COLLATE "C"
            FROM sendtrail.pauses
            UNION SELECT scope, name, tenant FROM sendtrail.merges JOIN paused ON target = whose)
        SELECT FROM paused WHERE whose IN ('', owner)
            AND CASE scope WHEN 'journey' THEN name = journey_id
                           WHEN 'tag' THEN {has_tag("name")} ELSE true END)
"""


def earlier_step_of(message_id: str) -> str:
    """Select the first step before it that is under way. Their ids differ only at the end."""
    send_id = f"rtrim({message_id}, '0123456789')"
    return f"""
        SELECT id, state, reason FROM sendtrail.outgoing
        WHERE right({message_id}, 2) <> '_1' AND id > {send_id} AND id < {send_id} || ':'
          AND step < substring({message_id} FROM '[0-9]+$')::numeric
          AND array_position(ARRAY['queued', 'held', 'sending'], state) IS NOT NULL
          AND due_at <= now()
        ORDER BY step LIMIT 1
    """
