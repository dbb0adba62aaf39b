import uuid
from contextlib import ExitStack, closing

import pytest

from sendtrail.operations import endpoint_attempts, endpoints, tenants
from tests.services.pusher.receiver import Receiver
from tests.support.api import calling
from tests.support.deployment import Deployment
from tests.support.webhooks import email_event


@pytest.fixture(scope="module")
def deployment(servers, tmp_path_factory):
    with closing(Deployment.installed(servers, tmp_path_factory.mktemp("push"))) as deployment:
        deployment.configure(SENDTRAIL_PUSH_ALLOWED_NETWORKS="127.0.0.1/32")
        deployment.start("archiver", "router", "pusher")
        yield deployment


@pytest.fixture
def shop(deployment):
    with ExitStack() as stack:
        yield Shop(deployment, stack.enter_context(calling(deployment)), stack)


class Shop:
    """A tenant of the test's own."""

    def __init__(self, deployment, context, stack):
        self.deployment, self.context, self._stack = deployment, context, stack
        self.name = f"shop-{uuid.uuid4().hex[:8]}"
        self.topic = deployment.topics.of_tenant(self.name)
        tenants.add_tenant(context, tenants.AddTenant(name=self.name))

    def endpoint(self, answer=lambda _: 200, **fields):
        """Return a receiver, with the `id` and the `secret` of its endpoint."""
        receiver = self._stack.enter_context(closing(Receiver(answer)))
        owner = {} if "route" in fields else {"tenant": self.name}
        request = endpoints.AddEndpoint.parse(owner | {"url": receiver.url} | fields)
        made = endpoints.add_endpoint(self.context, request)
        receiver.id, receiver.secret = made.id, made.secret
        self._stack.callback(self.deployment.sql, _DELETE, made.id)
        return receiver

    def events(self, count, kind="sent", **fields):
        hooks = [email_event(kind, tenant=self.name, **fields) for _ in range(count)]
        self.deployment.produce(hooks, partition=0)
        return hooks

    def ask(self, operation, receiver, request=endpoints.EndpointId, **fields):
        return operation(self.context, request.parse({"id": receiver.id} | fields))

    def details(self, receiver):
        return self.ask(endpoints.get_endpoint, receiver)

    def attempts(self, receiver, **fields):
        operation, request = endpoint_attempts.list_attempts, endpoint_attempts.ListAttempts
        return self.ask(operation, receiver, request, limit=1000, **fields).data

    def failures(self, receiver, **fields):
        operation, request = endpoint_attempts.list_failures, endpoint_attempts.ListFailures
        return self.ask(operation, receiver, request, **fields).data


_DELETE = "DELETE FROM sendtrail.endpoints WHERE id = %s"
