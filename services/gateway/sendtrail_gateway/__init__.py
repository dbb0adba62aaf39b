"""The gateway: verifies each webhook, and answers 200 once Kafka has it."""
