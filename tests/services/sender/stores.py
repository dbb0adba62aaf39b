"""The sender's stores and stages, called directly on a real database."""

import itertools
import json
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from sendtrail.domain.events.tags import MESSAGE_TAG
from sendtrail.domain.sending import messages, queries
from sendtrail.domain.sending.sends import Send, claim_sends
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.domain.tenants.store import Tenant
from sendtrail.infra.consuming.stage import Batch
from sendtrail_sender.batch_builder import BatchBuilder
from sendtrail_sender.feedback import Feedback
from sendtrail_sender.settling import settle
from sendtrail_sender.transport import Accepted
from tests.support.sender import unique
from tests.support.webhooks import raw_event

FINGERPRINT = bytes(range(32))
_TABLES = (
    "outgoing sends batches pauses stoppage suppressions sending_domains domains tenants journeys "
    "sender_seen archive restore merges resumptions counts new_counts"
)


class Stores:
    def __init__(self, deployment, db):
        self.deployment, self.db = deployment, db
        self.builder, self.listener = BatchBuilder(b""), Feedback(deployment.settings)
        self._ages = itertools.count(3_600_000, -1)
        db.execute(";".join(f"DELETE FROM sendtrail.{table}" for table in _TABLES.split()))

    def queue(self, count=1, *, steps=1, key=None, tenant=None, **fields):
        """Queue requests, each later than the one before, and return their messages' ids."""
        new, sends = [], {}
        for _ in range(count):
            send_id = f"stm_{unique()}"
            due_at = datetime.now(UTC) - timedelta(milliseconds=next(self._ages))
            ids = [f"{send_id}_{step + 1}" for step in range(steps)]
            sends[key or send_id, "live", tenant or ""] = Send(FINGERPRINT, "queued", ids)
            for step, message_id in enumerate(ids):
                tags = ({"tenant_id": tenant} if tenant else {}) | {MESSAGE_TAG: message_id}
                email = {"tags": [{"name": name, "value": text} for name, text in tags.items()]}
                message = messages.NewMessage(
                    *(message_id, ids[step - 1] if step else None, step + 1, "live", tenant),
                    *(key or send_id, "reset", "ida@mail.example", "shop.example", "queued", None),
                    *(due_at, due_at, None, None, json.dumps(email), "{}"),
                )
                new.append(replace(message, **fields))
        claim_sends(self.db, sends)
        messages.add(self.db, new)
        return [message.id for message in new]

    def add_tenant(self, name, *domains):
        tenants.save(self.db, Tenant(name, "json"))
        for domain in domains:
            tenants.own(self.db, name, domain)

    def remove_tenant(self, name):
        """Only in the store, which leaves its mail as it is."""
        tenants.save(self.db, Tenant(name, "json", removed=True))
        tenants.disown(self.db, name, None, None)

    def freeze(self):
        with messages.changing(self.db):
            return self.builder.build_next(self.db)

    def accept(self, batch):
        settle(self.db, batch, Accepted({id_: unique() for id_ in batch.message_ids}, {}))

    def next_ids(self):
        if batch := self.freeze():
            self.accept(batch)
        return batch.message_ids if batch else []

    def states(self, ids):
        found = {row.id: (row.state, row.reason) for row in self.listed(ids=ids)}
        return [found[message_id] for message_id in ids]

    def listed(self, reach=ALL_TENANTS, **filters):
        return list(queries.list_messages(self.db, None, queries.Filter(reach, **filters)))

    def hear(self, *events):
        raws = [raw_event(event) if isinstance(event, dict) else event for event in events]
        self.listener.handle(Batch(raws, [], {}, None, {}), self.db)
