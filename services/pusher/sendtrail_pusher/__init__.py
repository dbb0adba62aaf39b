"""Posts each tenant's events to its endpoints."""
