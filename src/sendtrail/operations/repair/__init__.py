"""Bringing the router's state in Postgres back into line with what its topics hold."""
