"""Tenants, the domains that they own, and their Kafka accounts."""
