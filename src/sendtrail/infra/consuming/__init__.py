"""The one batch loop that every consumer of the raw topic runs."""
