"""Writing to a tenant's topic as the router does, but with a say in each transaction."""

import json
import uuid

from sendtrail.domain.events.formats import ENCODERS
from sendtrail.domain.events.model import read_event
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.infra.kafka.clients import make_producer
from tests.support.webhooks import email_event, raw_event


class TenantTopic:
    def __init__(self, deployment, producer, format="avro"):
        self.deployment, self.producer, self.format = deployment, producer, format
        self.tenant = f"shop-{uuid.uuid4().hex[:8]}"
        self.name, self.path = (
            deployment.topics.of_tenant(self.tenant),
            f"/tenants/{self.tenant}/feed",
        )
        query = "INSERT INTO sendtrail.tenants (name, format) VALUES (%s, %s)"
        deployment.sql(query, self.tenant, format)

    def make(self):
        self.deployment.make_topic(self.name)
        return self

    def begin(self, events, **record):
        """Write events, or so many, and leave the transaction open. Return their ids."""
        if isinstance(events, int):
            events = [self.event() for _ in range(events)]
        self.producer.begin_transaction()
        for event in events:
            self.producer.produce(self.name, ENCODERS[self.format](event), **record)
        self.producer.flush()
        return [event.raw.event_id for event in events]

    def commit(self, events, **record):
        ids = self.begin(events, **record)
        self.producer.commit_transaction()
        return ids

    def abort(self, events):
        self.begin(events)
        self.producer.abort_transaction()

    def event(self, **fields):
        return read_event(
            raw_event(email_event(tenant=self.tenant, **fields).body), Tenancy("tenant_id")
        )

    def in_json(self, event):
        return json.loads(ENCODERS["json"](event))


def transactional_producer(deployment):
    required = {"transactional.id": f"{deployment.name}.{uuid.uuid4().hex}"}
    defaults = {"linger.ms": 1, "retry.backoff.ms": 10}
    producer = make_producer(deployment.settings, defaults=defaults, required=required)
    producer.init_transactions()
    return producer
