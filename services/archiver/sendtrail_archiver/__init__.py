"""The archiver: every verified event once in Postgres, bytes intact, readable or not."""
