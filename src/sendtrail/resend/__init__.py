"""Resend's REST API, called within a share of the account's rate limit."""
