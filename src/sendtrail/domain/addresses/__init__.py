"""Email addresses and their domains."""
