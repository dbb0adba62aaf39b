"""A local stand-in for Resend: its API, and its deliveries with switches to make them go wrong."""
