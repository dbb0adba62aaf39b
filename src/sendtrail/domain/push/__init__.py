"""Posting a tenant's events to its own HTTPS endpoints."""
