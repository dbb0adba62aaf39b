"""The reconciler: checks the archive against Resend's own list, and brings back what it lacks."""
