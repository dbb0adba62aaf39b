"""Reading a journey or a partial from its TOML file, and the files that it names."""

import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from sendtrail.domain.journeys.fields import (
    Location,
    Table,
    fold_name,
    parse_table,
    spell_location,
)
from sendtrail.domain.journeys.locales import normal_locale
from sendtrail.errors import SendtrailError

MAX_FILE_BYTES = 4 * 1024 * 1024


def read_toml[Kind: Table](kind: type[Kind], path: Path) -> Kind:
    try:
        fields = tomllib.loads(_read(path))
    except (RecursionError, tomllib.TOMLDecodeError) as error:
        raise SendtrailError(f"{path} is not TOML: {error}") from None
    files: dict[Location, str] = {}
    _load_bodies(fields, (), path, files)
    return parse_table(kind, fields, str(path), files)


def _load_bodies(table: Any, at: Location, toml: Path, files: dict[Location, str]) -> None:
    """Replace each `html_file` and `text_file` with its content, and note it in `files`."""
    if not isinstance(table, dict):
        return
    for written, value in list(table.items()):
        match fold_name(written), value:
            case "steps", list() if not at:
                for index, step in enumerate(value):
                    _load_bodies(step, ("steps", index), toml, files)
            case "locales", dict() if "locales" not in at:
                for locale, translation in value.items():
                    with suppress(ValueError):  # Parsing will name it.
                        locale = normal_locale(locale)
                    _load_bodies(translation, (*at, "locales", locale), toml, files)
            case "html_file" | "text_file" as name, _:
                part = name.removesuffix("_file")
                try:
                    if part in map(fold_name, table):
                        raise SendtrailError(f"give `{part}` or `{name}`, not both.")
                    table[part] = _read(_beside(toml, str(value)))
                except SendtrailError as error:
                    where = spell_location((*at, name))
                    raise SendtrailError(f"{toml}: {where}: {error}") from None
                files[*at, part] = table.pop(written)


def _beside(toml: Path, name: str) -> Path:
    """A file from someone else must not be able to put the machine's secrets in an email."""
    path = toml.parent / name.replace("\\", "/").replace("\0", "")
    if not path.resolve().is_relative_to(toml.parent.resolve()):
        raise SendtrailError(f"{name!r} must be in this file's folder, or in one below it.")
    if not path.is_file():
        raise SendtrailError(f"there is no file {path}.")
    return path


def _read(path: Path) -> str:
    with path.open("rb") as file:
        if len(content := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
            raise SendtrailError(f"{path} is over {MAX_FILE_BYTES // 2**20} MiB.")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SendtrailError(f"{path} is not UTF-8: save it in that encoding.") from None
