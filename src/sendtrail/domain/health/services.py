"""The services, by name."""

PIPELINE = ("archiver", "router", "gap-monitor")
CONSUMERS = (*PIPELINE, "sender")
SERVICES = (*CONSUMERS, "gateway", "reconciler", "pusher", "console")
