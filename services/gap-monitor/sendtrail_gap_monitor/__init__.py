"""The gap monitor: joins sends with their outcomes, and reports those that have none."""
