"""Results as JSON, spelled alike by the command and the API."""

import json
from dataclasses import fields, is_dataclass
from datetime import UTC, datetime, timedelta
from typing import Any


def as_dict(result: Any) -> dict[str, Any]:
    """Unlike `dataclasses.asdict`, copy nothing that the fields hold."""
    return {field.name: getattr(result, field.name) for field in fields(result)}


def _spell(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    return as_dict(value) if is_dataclass(value) else value.model_dump(mode="json", by_alias=True)


to_json = json.JSONEncoder(default=_spell).encode
