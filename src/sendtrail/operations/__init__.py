"""The operator's work that spans services."""
