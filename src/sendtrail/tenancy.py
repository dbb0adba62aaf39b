"""Whose event it is. Every service asks here, so that they all agree."""

from collections.abc import Mapping


def tenant_of(tags: Mapping[str, str], tenant_tag: str) -> str | None:
    return tags.get(tenant_tag) or None
