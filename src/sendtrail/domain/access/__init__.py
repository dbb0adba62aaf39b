"""API keys, sign-ins, and the log of who changed what."""
