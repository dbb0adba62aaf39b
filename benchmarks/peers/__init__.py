"""What Sendtrail is measured beside. Each runs as a process of its own."""
