"""Every event once in Postgres, with its counts and its retention."""
