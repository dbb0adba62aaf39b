"""Checking the archive against Resend's list, and bringing back what it lacks."""
