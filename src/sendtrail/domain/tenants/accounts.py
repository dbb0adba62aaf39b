"""The Kafka accounts of tenants and routes, and the ACLs that fence them in."""

import re
import secrets
import time
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclBindingFilter,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialDeletion,
    UserScramCredentialUpsertion,
)

from sendtrail.domain.tenants.acls import (
    CLUSTER,
    EVERYONE,
    NAMED_RESOURCES,
    Acl,
    prefix_acls,
    reader_acls,
    service_principals,
)
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.kafka.cluster import Cluster, await_kafka
from sendtrail.infra.settings import Settings

_MECHANISM = ScramMechanism.SCRAM_SHA_512
_TIMEOUT = 10.0
# Kafka checks a fetch's rights when it arrives, and then lets it wait for records: by default for
# half a second, in librdkafka and in Java alike.
_WAITING_FETCH_SECONDS = 1.0
_INTERNAL_ADDRESS = re.compile(r"(?!localhost:)[\w-]+(:|$)|[\w.-]+\.svc\b")
_NOT_OURS_TO_MANAGE = (
    KafkaError._UNSUPPORTED_FEATURE,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.INVALID_REQUEST,
    KafkaError.POLICY_VIOLATION,
    KafkaError.SECURITY_DISABLED,
    KafkaError.UNSUPPORTED_SASL_MECHANISM,
    KafkaError.UNSUPPORTED_VERSION,
)


class UnmanagedError(SendtrailError):
    """The cluster does not let us manage accounts or ACLs."""

    def __init__(self, reason: str, *, unguarded: bool = False) -> None:
        super().__init__(reason)
        self.unguarded = unguarded  # It has no authorizer at all.


@dataclass(frozen=True)
class Account:
    name: str
    password: str


def client_properties(settings: Settings, account: Account | None) -> dict[str, str]:
    """Return how a tenant reaches the cluster. Nothing of the operator's identity is in it."""
    servers = settings.tenant_bootstrap_servers or settings.kafka["bootstrap.servers"]
    return _properties(servers, settings.tenant_security_protocol or _protocol(settings), account)


def address_notes(settings: Settings) -> list[str]:
    """Tell when tenants get the services' own address, and it is a container network's name."""
    servers = settings.kafka["bootstrap.servers"]
    if settings.tenant_bootstrap_servers or not _INTERNAL_ADDRESS.match(servers):
        return []
    return [
        f"{servers} may be reachable only inside the services' network. "
        "For tenants outside it, set SENDTRAIL_TENANT_BOOTSTRAP_SERVERS."
    ]


def _protocol(settings: Settings) -> str:
    return settings.kafka.get("security.protocol", "PLAINTEXT").upper()


def _properties(servers: str, protocol: str, account: Account | None) -> dict[str, str]:
    properties = {"bootstrap.servers": servers}
    if not account:
        return properties | {"security.protocol": protocol}
    return properties | {
        "security.protocol": "SASL_SSL" if protocol.endswith("SSL") else "SASL_PLAINTEXT",
        "sasl.mechanism": "SCRAM-SHA-512",
        "sasl.username": account.name,
        "sasl.password": account.password,
    }


class Access:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._cluster = Cluster(settings)
        self._admin = self._cluster.admin

    def acls(self) -> list[Acl]:
        anything = AclBindingFilter("any", None, "any", None, None, "any", "any")  # type: ignore[arg-type]
        [found] = self._results([self._admin.describe_acls(anything, request_timeout=_TIMEOUT)])
        if not found:
            # The client also reports a refusal as an empty list. Deleting nothing brings it out.
            nothing = Acl(f"User:{secrets.token_hex(16)}", "READ", "TOPIC", "none").filter()
            self._results(self._admin.delete_acls([nothing], request_timeout=_TIMEOUT).values())
        return [Acl.of(binding) for binding in found]

    def close_prefix(self) -> None:
        self.acls()  # says first if there is no authorizer
        if not (principals := service_principals(self._settings)):
            raise UnmanagedError("SENDTRAIL_SERVICE_PRINCIPALS must say who the services are.")
        self._add(prefix_acls(self._settings, principals))

    def open_account(self, topic: str, *, close_cluster: bool) -> Account:
        """Make an account that can read the topic and do nothing else, or make none."""
        self.close_prefix()
        # A new name each time: Kafka cuts off open connections by their ACLs, not their password.
        account = Account(f"{topic}.{secrets.token_hex(4)}", secrets.token_hex(24))
        credential = ScramCredentialInfo(_MECHANISM, 8192)
        self._alter(
            UserScramCredentialUpsertion(account.name, credential, account.password.encode())
        )
        try:
            self._fence_in(account, close_cluster=close_cluster)
            self._add(reader_acls(f"User:{account.name}", topic))
        except BaseException:
            self.close_account(account.name)
            raise
        return account

    def close_account(self, name: str) -> None:
        # Its denials stay, for the connections that are still open.
        granted = [
            a for a in self.acls() if (a.principal, a.permission) == (f"User:{name}", "ALLOW")
        ]
        if granted:
            self._results(self._admin.delete_acls([acl.filter() for acl in granted]).values())
            await_kafka(lambda: not set(granted) & set(self.acls()), "drop the ACLs")
            time.sleep(_WAITING_FETCH_SECONDS)
        gone = self._admin.alter_user_scram_credentials(
            [UserScramCredentialDeletion(name, _MECHANISM)]
        )
        error = gone[name].exception()
        if error and error.args[0].code() != KafkaError.RESOURCE_NOT_FOUND:
            self._results(gone.values())

    def _fence_in(self, account: Account, *, close_cluster: bool) -> None:
        """Take away what the account can do without any grant, by trying it as that account."""
        ours = self._settings.kafka  # The tenants' address may be out of our own reach.
        properties = ours | _properties(
            ours["bootstrap.servers"], _protocol(self._settings), account
        )
        visitor = Cluster(self._settings.model_copy(update={"kafka": properties}), timeout=_TIMEOUT)
        try:
            visitor.partition_counts()
        except SendtrailError as error:
            raise UnmanagedError(f"A SCRAM-SHA-512 account cannot sign in. {error}") from None
        if _sees_any_topic(visitor):
            self._close_unguarded_names(close_cluster=close_cluster)
            await_kafka(
                lambda: not _sees_any_topic(visitor), f"close: an ACL may let in {EVERYONE}"
            )
        asked = visitor.admin.describe_cluster(include_authorized_operations=True)
        if self._results([asked])[0].authorized_operations:
            # The first ACL on the cluster would shut out all others, brokers too. Keep theirs.
            if not any(acl.resource == "BROKER" for acl in self.acls()):
                self._add([Acl(EVERYONE, "ALL", "BROKER", CLUSTER)])
            self._add([Acl(f"User:{account.name}", "ALL", "BROKER", CLUSTER, permission="DENY")])

    def _close_unguarded_names(self, *, close_cluster: bool) -> None:
        # No ACL can do this for one account alone: any on `*` ends the default for everybody.
        ours = (f"{self._settings.topic_prefix}.", "__")
        others = sorted(t for t in self._cluster.partition_counts() if not t.startswith(ours))
        if others and not close_cluster:
            raise RefusedError(
                "conflict",
                "This cluster lets any account use a topic or group that has no ACL, so the new "
                f"account could use other applications' topics, such as {others[0]}. Give those "
                "applications ACLs, then give `close_cluster`, which ends that default for all.",
                field="close_cluster",
            )
        principals = service_principals(self._settings)
        self._add([Acl(p, "DESCRIBE", kind, "*") for p in principals for kind in NAMED_RESOURCES])

    def _add(self, acls: list[Acl]) -> None:
        if missing := set(acls) - set(self.acls()):
            self._results(self._admin.create_acls([acl.binding() for acl in missing]).values())
            await_kafka(lambda: missing <= set(self.acls()), "take the ACLs")

    def _alter(self, change: Any) -> None:
        self._results(self._admin.alter_user_scram_credentials([change]).values())

    def _results(self, futures: Iterable[Future[Any]]) -> list[Any]:
        with self._cluster.explaining():
            try:
                return [future.result() for future in futures]
            except KafkaException as failure:
                error = failure.args[0]
                if error.code() not in _NOT_OURS_TO_MANAGE:
                    raise
                unguarded = error.code() == KafkaError.SECURITY_DISABLED
                raise UnmanagedError(error.str(), unguarded=unguarded) from None


def _sees_any_topic(visitor: Cluster) -> bool:
    """Kafka admits that a topic does not exist only to those who would be allowed to see it."""
    name = secrets.token_hex(16)
    asked = visitor.admin.describe_topics(TopicCollection([name]), request_timeout=_TIMEOUT)
    error = asked[name].exception()
    return not error or error.args[0].code() != KafkaError.TOPIC_AUTHORIZATION_FAILED
