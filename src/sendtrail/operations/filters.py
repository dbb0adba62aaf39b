"""The filter of types and tags that a named route or an endpoint can have."""

from sendtrail.errors import RefusedError


def type_patterns(types: list[str]) -> list[str]:
    patterns = [part.lower() for given in types for part in given.replace(",", " ").split()]
    for pattern in patterns:
        if "." not in pattern and "*" not in pattern:
            raise ValueError(f"{pattern!r} is not a type, as in email.bounced or email.*")
    return patterns


def tags_by_name(tags: list[str]) -> dict[str, list[str]]:
    wanted: dict[str, list[str]] = {}
    for tag in tags:
        name, equals, value = (part.strip() for part in tag.partition("="))
        if not (name and equals) or "," in value:
            message = f"{tag!r} is not one tag, as in campaign=spring."
            raise RefusedError("invalid_request", message, field="tags")
        wanted.setdefault(name, []).append(value)
    return wanted
