"""The access rules that Sendtrail wants in Kafka."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from confluent_kafka import admin

from sendtrail.infra.settings import Settings

EVERYONE = "User:*"
CLUSTER = "kafka-cluster"
Resource = Literal[
    "TOPIC", "GROUP", "TRANSACTIONAL_ID", "BROKER"
]  # librdkafka's BROKER: the cluster
NAMED_RESOURCES: tuple[Resource, ...] = ("TOPIC", "GROUP", "TRANSACTIONAL_ID")
NEEDED_RIGHTS: tuple[tuple[str, Resource], ...] = (
    ("READ", "TOPIC"),
    ("WRITE", "TOPIC"),
    ("DESCRIBE_CONFIGS", "TOPIC"),
    ("READ", "GROUP"),
    ("WRITE", "TRANSACTIONAL_ID"),
)


@dataclass(frozen=True)
class Acl:
    principal: str
    operation: str
    resource: str
    name: str
    pattern: str = "LITERAL"
    permission: str = "ALLOW"

    @classmethod
    def of(cls, binding: Any) -> Acl:
        return cls(
            binding.principal,
            binding.operation.name,
            binding.restype.name,
            binding.name,
            binding.resource_pattern_type.name,
            binding.permission_type.name,
        )

    def binding(self) -> Any:
        return admin.AclBinding(*self._fields())  # type: ignore[attr-defined]

    def filter(self) -> Any:
        return admin.AclBindingFilter(*self._fields())  # type: ignore[attr-defined]

    def covers(self, resource: str, prefix: str) -> bool:
        """Whether it concerns every name that has the prefix."""
        return self.resource == resource and (
            prefix.startswith(self.name) if self.pattern == "PREFIXED" else self.name == "*"
        )

    def touches(self, prefix: str) -> bool:
        """Whether it concerns any topic, group or transactional id that has the prefix."""
        named = self.resource in NAMED_RESOURCES
        return named and (self.name.startswith(prefix) or self.covers(self.resource, prefix))

    def as_options(self) -> str:
        """Spell it as options of Kafka's own `kafka-acls.sh`."""
        flag = "--" + self.resource.lower().replace("_", "-")
        target = [flag, self.name, "--resource-pattern-type", self.pattern.lower()]
        return shlex.join(
            [
                *("--add", f"--{self.permission.lower()}-principal", self.principal),
                *("--operation", self.operation.title().replace("_", "")),
                *(["--cluster"] if self.resource == "BROKER" else target),
            ]
        )

    def _fields(self) -> tuple[Any, ...]:
        who = (self.principal, "*", self.operation, self.permission)
        return (self.resource, self.name, self.pattern, *who)


def service_principals(settings: Settings) -> list[str]:
    own = [f"User:{name}"] if (name := settings.kafka.get("sasl.username")) else []
    return list(dict.fromkeys([*settings.service_principals, *own]))


def prefix_acls(settings: Settings, principals: list[str]) -> list[Acl]:
    """Let the services in. Any ACL on a name also ends allow.everyone.if.no.acl.found for it."""
    return [
        Acl(principal, "ALL", resource, f"{settings.topic_prefix}.", "PREFIXED")
        for principal in principals
        for resource in NAMED_RESOURCES
    ]


def acls_by_hand(settings: Settings, rights: Sequence[tuple[str, Resource]]) -> list[Acl]:
    """Return the services' ACLs for an operator to make, with a placeholder if we know no name."""
    return [
        Acl(principal, operation, resource, f"{settings.topic_prefix}.", "PREFIXED")
        for principal in service_principals(settings) or ["User:SERVICES"]
        for operation, resource in rights
    ]


def prefix_acls_by_hand(settings: Settings) -> list[str]:
    return [acl.as_options() for acl in acls_by_hand(settings, NEEDED_RIGHTS)]


def group_prefix(topic: str) -> str:
    # No tenant's name has a dot in its topic, so `acme.` is no prefix of `acme-eu.`.
    return f"{topic}."


def reader_acls(principal: str, topic: str) -> list[Acl]:
    return [
        Acl(principal, "READ", "TOPIC", topic),
        Acl(principal, "READ", "GROUP", group_prefix(topic), "PREFIXED"),
    ]
