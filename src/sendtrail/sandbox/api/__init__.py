"""The stand-in's HTTP API: Resend's own paths, and under /sandbox its controls."""
