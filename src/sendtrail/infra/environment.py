"""Where settings come from: the environment, then `.env`, then what `up` last ran with."""

import io
import json
import os
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from sendtrail.errors import SendtrailError
from sendtrail.infra.invocation import command
from sendtrail.infra.settings import KAFKA_PREFIX, WEBHOOK_SECRET, Settings

ENV_FILE = "SENDTRAIL_ENV_FILE"
REMEMBERED_FILE = "settings.json"
LAST_STARTED = "current"
_OURS = ("SENDTRAIL_", "RESEND_")


def load_settings() -> Settings:
    given = given_variables()
    return Settings.parse(_remembered_variables(Settings.parse(given)) | given)


def given_variables() -> dict[str, str]:
    """Return the settings that the user gave. An empty one counts as unset, except the secret."""
    variables = _read_env_file(Path(os.environ.get(ENV_FILE, ".env"))) | dict(os.environ)
    return {
        name: value.strip()
        for name, value in variables.items()
        if name.startswith(_OURS) and (value.strip() or name == WEBHOOK_SECRET)
    }


def stack_hint(settings: Settings) -> str:
    """Return a line to add to an error, if its cause may be that the local stack is stopped."""
    if not settings.stack_dir:
        return ""
    up = command("up", "--port", str(settings.gateway_port), data_dir=settings.data_dir)
    secret = f", with {WEBHOOK_SECRET} set as before" if settings.mode == "live" else ""
    return f"\nIf the local stack is stopped, start it{secret}:\n  {up}"


def _read_env_file(path: Path) -> dict[str, str]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (FileNotFoundError, IsADirectoryError) as error:
        if ENV_FILE in os.environ:
            raise SendtrailError(f"{ENV_FILE}: {error}") from None
        return {}
    except UnicodeDecodeError:
        raise SendtrailError(f"{path} is not UTF-8: save it in that encoding.") from None
    # dotenv skips a line that it cannot read. That is only harmless on another program's line.
    # pydantic-settings skips them too, and takes only a path, so a pipe could not be checked.
    for line in parse_stream(io.StringIO(text)):
        written = line.original.string
        unread = line.error or (line.key and line.value is None)
        if unread and any(prefix in written.upper() for prefix in _OURS):
            number = line.original.line + written[: -len(written.lstrip())].count("\n")
            raise SendtrailError(f"{path}, line {number}: expected NAME=value.")
    values = dotenv_values(stream=io.StringIO(text))
    return {name.upper(): value or "" for name, value in values.items()}


def _remembered_variables(given: Settings) -> dict[str, str]:
    """Return what `up` ran with, so that a command in a new shell finds the same stack."""
    folder = given.data_dir / (LAST_STARTED if given.names_nothing_live else "live")
    if (given.has_kafka and given.database_url) or not (folder / REMEMBERED_FILE).exists():
        return {}
    remembered = json.loads((folder / REMEMBERED_FILE).read_text())
    return {
        name: value
        for name, value in remembered.items()
        if not (given.has_kafka and name.startswith(KAFKA_PREFIX))
    } | {"SENDTRAIL_STACK_DIR": str(folder)}
