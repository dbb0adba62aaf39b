"""Sends joined with their outcomes, and those that have none."""
