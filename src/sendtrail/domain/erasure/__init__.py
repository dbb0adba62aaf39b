"""Keeping an erased person out of what is stored and routed."""
