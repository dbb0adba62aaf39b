"""Every setting, its default and its checks."""

import base64
import binascii
import difflib
import hashlib
from collections.abc import Mapping
from datetime import timedelta
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    SecretStr,
    ValidationError,
)

from sendtrail.errors import SendtrailError
from sendtrail.infra.durations import parse_duration

KAFKA_PREFIX = "SENDTRAIL_KAFKA_"
WEBHOOK_SECRET = "RESEND_WEBHOOK_SECRET"
API_KEY = "RESEND_API_KEY"
API_URL = "RESEND_API_URL"
_SHORTEST_KEY = 16
_LOOPBACK = (IPv4Network("127.0.0.0/8"), IPv6Network("::1"))
SENDER_PORT_OFFSET, CONSOLE_PORT_OFFSET, STAND_IN_PORT_OFFSET, PORTAL_PORT_OFFSET = 1, 2, 3, 4

Mode = Literal["live", "sandbox"]
Format = Literal["avro", "json"]


def _split_secrets(text: str) -> list[str]:
    # svix decodes most junk to some wrong key, and would then turn every webhook away.
    secrets = text.replace(",", " ").split()
    if not secrets:
        raise ValueError("it is empty: give the webhook's signing secret, or leave it unset")
    for number, secret in enumerate(secrets, 1):
        encoded = secret.removeprefix("whsec_").rstrip("=")
        try:
            key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
        except binascii.Error, ValueError:
            key = b""
        if len(key) < _SHORTEST_KEY:
            raise ValueError(f"secret {number} is not a signing secret (whsec_ and then base64)")
    return secrets


def _check_key(key: str) -> str:
    # The HTTP client would refuse it with a message that quotes it.
    if not (key.isascii() and key.isprintable()) or " " in key:
        raise ValueError("it holds a space or a character that no key has")
    return key


def _split_networks(text: str) -> list[IPv4Network | IPv6Network]:
    return [ip_network(part) for part in text.replace(",", " ").split()]


def _check_issuer(url: HttpUrl) -> HttpUrl:
    if url.scheme != "https" and url.host not in ("localhost", "127.0.0.1", "[::1]"):
        raise ValueError("it must begin with https://, unless it is on this machine")
    return url


def _with_openid(scopes: str) -> str:
    return " ".join(dict.fromkeys(["openid", *scopes.replace(",", " ").split()]))


def _split_groups(text: str) -> list[str]:
    return [group for group in map(str.strip, text.split(",")) if group]


def _read_percentage(text: str) -> str | float:
    return float(text.removesuffix("%")) / 100 if text.endswith("%") else text


Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
Networks = Annotated[tuple[IPv4Network | IPv6Network, ...], BeforeValidator(_split_networks)]


Groups = Annotated[tuple[str, ...], BeforeValidator(_split_groups)]
Port = Annotated[int, Field(ge=1, le=65535)]
Share = Annotated[float, BeforeValidator(_read_percentage)]
Secrets = Annotated[tuple[SecretStr, ...], BeforeValidator(_split_secrets)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=lambda name: f"SENDTRAIL_{name.upper()}")

    webhook_secrets: Secrets = Field((), alias="RESEND_WEBHOOK_SECRET")
    api_key: Annotated[SecretStr, BeforeValidator(_check_key)] | None = Field(
        None, alias="RESEND_API_KEY"
    )
    api_url: HttpUrl = Field(HttpUrl("https://api.resend.com"), alias="RESEND_API_URL")

    kafka: dict[str, str] = Field({}, repr=False)
    database_url: SecretStr | None = None
    data_dir: Folder = Field(Path(".sendtrail"), validate_default=True)
    disk_path: Folder | None = None

    topic_prefix: str = Field("sendtrail", pattern=r"^[a-z0-9][a-z0-9._-]{0,63}$")
    topic_partitions: int | None = Field(None, ge=1, le=1000)
    topic_retention: Duration = timedelta(days=14)

    service_principals: Annotated[tuple[str, ...], BeforeValidator(str.split)] = ()
    tenant_bootstrap_servers: str | None = Field(None, pattern=r"^[^\s,/]+:\d+(, ?[^\s,/]+:\d+)*$")
    tenant_security_protocol: (
        Annotated[
            Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"], BeforeValidator(str.upper)
        ]
        | None
    ) = None

    format: Annotated[Format, BeforeValidator(str.lower)] = "avro"
    tenant_tag: str = Field("tenant_id", pattern=r"^[A-Za-z0-9_-]{1,256}$")
    default_tenant: str | None = Field(None, pattern=r"^[A-Za-z0-9_-]{1,256}$")
    max_tenants: int = Field(1000, ge=0)
    dedupe_ttl: Duration = timedelta(days=45)
    gap_slo: Duration = timedelta(minutes=15)
    watermark_interval: Duration = Field(timedelta(seconds=1), le=timedelta(seconds=10))

    resend_rate: float = Field(10, ge=1, le=100_000)
    reconcile_share: Share = Field(0.3, ge=0.01, le=1)
    reconcile_interval: Duration = timedelta(minutes=5)
    reconcile_patience: Duration = timedelta(seconds=30)
    archive_retention: Duration | None = None
    content_retention: Duration = timedelta(days=1)
    push_attempt_retention: Duration = timedelta(days=7)
    push_allowed_networks: Networks = ()

    bounce_limit: Share = Field(0.04, gt=0, lt=1)
    complaint_limit: Share = Field(0.0008, gt=0, lt=1)
    reputation_min_emails: int = Field(100, ge=1)
    auto_pause: bool = False
    auto_pause_tags: Annotated[
        tuple[str, ...], BeforeValidator(lambda text: text.replace(",", " ").split())
    ] = ()

    gateway_host: str = "127.0.0.1"
    gateway_port: Port = 8700
    gateway_workers: int = Field(1, ge=1, le=64)
    sender_host: str = "127.0.0.1"
    sender_port: Port | None = None
    console_host: str = "127.0.0.1"
    console_port: Port | None = None
    console_url: HttpUrl | None = None
    oidc_issuer: Annotated[HttpUrl, AfterValidator(_check_issuer)] | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_admin_groups: Groups = ()
    oidc_viewer_groups: Groups = ()
    oidc_groups_claim: str = "groups"
    oidc_scopes: Annotated[str, AfterValidator(_with_openid)] | None = None
    portal_host: str = "127.0.0.1"
    portal_port: Port | None = None
    portal_url: HttpUrl | None = None
    portal_name: str = Field("Email portal", max_length=60)
    portal_logo: Annotated[Path, AfterValidator(Path.expanduser)] | None = None
    portal_return_url: HttpUrl | None = None
    ops_host: str = "127.0.0.1"
    ops_port: Port | None = None
    instance_id: str | None = Field(None, pattern=r"^[A-Za-z0-9._-]{1,128}$")

    # Set by `up`, for the processes that it starts and the commands that follow it.
    sandbox_secret: Secrets = ()
    stack_dir: Folder | None = None

    @classmethod
    def parse(cls, variables: Mapping[str, str]) -> Self:
        _refuse_misspellings(variables)
        kafka = {
            name.removeprefix(KAFKA_PREFIX).lower().replace("_", "."): value
            for name, value in variables.items()
            if name.startswith(KAFKA_PREFIX)
        }
        try:
            return cls.model_validate({**variables, "SENDTRAIL_KAFKA": kafka})
        except ValidationError as invalid:
            problems = (
                f"{problem['loc'][0]}: {problem['msg'].removeprefix('Value error, ')}"
                for problem in invalid.errors()
            )
            raise SendtrailError("\n".join(problems)) from None

    @property
    def has_resend_account(self) -> bool:
        return bool(self.webhook_secrets or self.api_key)

    @property
    def has_kafka(self) -> bool:
        return "bootstrap.servers" in self.kafka

    @property
    def names_nothing_live(self) -> bool:
        return not (self.has_resend_account or self.has_kafka or self.database_url)

    @property
    def mode(self) -> Mode:
        return "sandbox" if self.sandbox_secret and not self.has_resend_account else "live"

    @property
    def reconcile_rate(self) -> float:
        return self.resend_rate * self.reconcile_share

    @property
    def can_call_resend(self) -> bool:
        return self.mode == "sandbox" or bool(self.api_key)

    @property
    def calls_real_resend(self) -> bool:
        return self.mode == "live" and self.api_url.host == "api.resend.com"

    @property
    def push_networks(self) -> tuple[IPv4Network | IPv6Network, ...]:
        """Where an endpoint may lie although the address is not public."""
        return self.push_allowed_networks or (_LOOPBACK if self.mode == "sandbox" else ())

    @property
    def sender_api_port(self) -> int:
        return self.sender_port or self.gateway_port + SENDER_PORT_OFFSET

    @property
    def console_web_port(self) -> int:
        return self.console_port or self.gateway_port + CONSOLE_PORT_OFFSET

    @property
    def portal_web_port(self) -> int:
        return self.portal_port or self.gateway_port + PORTAL_PORT_OFFSET

    @property
    def stand_in_port(self) -> int:
        return self.gateway_port + STAND_IN_PORT_OFFSET

    def held_secrets(self) -> list[str]:
        secrets = self.sandbox_secret if self.mode == "sandbox" else self.webhook_secrets
        return [secret.get_secret_value() for secret in secrets]

    def signing_secrets(self) -> list[str]:
        if not (secrets := self.held_secrets()):
            raise SendtrailError(f"{WEBHOOK_SECRET} is not set: the gateway needs it to verify.")
        return secrets

    def resend_access(self) -> tuple[str, str]:
        """Return the API's address and key. A sandbox's are always those of its stand-in."""
        if self.mode == "sandbox":
            digest = hashlib.sha256(self.held_secrets()[0].encode()).hexdigest()
            return f"http://127.0.0.1:{self.stand_in_port}", f"re_sandbox_{digest[:32]}"
        if not self.api_key:
            raise SendtrailError(f"{API_KEY} is not set. Give it a key with full access.")
        return str(self.api_url), self.api_key.get_secret_value()


def kafka_variables(properties: Mapping[str, str]) -> dict[str, str]:
    """Spell librdkafka properties as settings."""
    return {
        KAFKA_PREFIX + name.upper().replace(".", "_"): value for name, value in properties.items()
    }


def _refuse_misspellings(variables: Mapping[str, str]) -> None:
    # Ignored, a mistyped name would quietly give a sandbox, or the wrong database.
    known = {str(field.alias) for field in Settings.model_fields.values()}
    known.add(f"{KAFKA_PREFIX}BOOTSTRAP_SERVERS")
    for name in variables.keys() - known:
        for meant in difflib.get_close_matches(name, known - variables.keys(), n=1, cutoff=0.9):
            raise SendtrailError(f"{name} is not a setting. Did you mean {meant}?")
