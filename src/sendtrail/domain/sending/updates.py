"""Ordering the updates of a suppression or a domain, as part of a query."""

# When the row `known` last changed. A time well ahead, as from a wrong clock or an earlier version,
# counts as long ago. Otherwise it would override all news until then.
KNOWN_SINCE = """
    CASE WHEN known.changed_at < now() + interval '10 minutes' THEN known.changed_at
         ELSE '-infinity' END
"""
