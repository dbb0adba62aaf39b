"""Long work that is stored in Postgres, with its progress."""
