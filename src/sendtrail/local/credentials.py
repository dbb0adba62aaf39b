"""The local stack's passwords and ids, made at its first start."""

import base64
import secrets
from pathlib import Path

import msgspec

from sendtrail.local.files import write_private
from sendtrail.sandbox.model import new_secret


def _token() -> str:
    return secrets.token_hex(24)


def _cluster_id() -> str:
    # Kafka's form: 16 bytes in URL-safe base64. Starting with a dash, it would pass for an option.
    return base64.urlsafe_b64encode(b"\x4b" + secrets.token_bytes(15)).decode().rstrip("=")


class Credentials(msgspec.Struct, frozen=True):
    cluster_id: str = msgspec.field(default_factory=_cluster_id)
    kafka_password: str = msgspec.field(default_factory=_token)
    controller_password: str = msgspec.field(default_factory=_token)
    postgres_password: str = msgspec.field(default_factory=_token)
    sandbox_secret: str = msgspec.field(default_factory=new_secret)


def load_credentials(folder: Path) -> Credentials:
    path = folder / "secrets.json"
    if not path.exists():
        write_private(path, msgspec.json.encode(Credentials()).decode())
    return msgspec.json.decode(path.read_bytes(), type=Credentials)
