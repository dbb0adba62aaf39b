"""Tags as Resend allows them."""

import re
from collections.abc import Mapping

MESSAGE_TAG = "sendtrail_message_id"
KEY_TAG = "sendtrail_key"
MAX_TAGS = 35  # for a journey and for a request. With our three, that is within Resend's 75.
_TEXT = re.compile(r"[A-Za-z0-9_-]{1,256}")


def check_tag_text(text: str, what: str) -> None:
    if not _TEXT.fullmatch(text):
        raise ValueError(f"{what} must be 1 to 256 of A-Z, a-z, 0-9, _ and -, not {text[:40]!r}")


def check_tags(tags: Mapping[str, str], tenant_tag: str) -> None:
    if len(tags) > MAX_TAGS:
        raise ValueError(f"there may be at most {MAX_TAGS} tags")
    for name, value in tags.items():
        check_tag_text(name, "a tag's name")
        check_tag_text(value, f"the tag {name}")
        if name in (MESSAGE_TAG, KEY_TAG, tenant_tag):
            hint = ": give `tenant` instead" if name == tenant_tag else ""
            raise ValueError(f"the tag {name} is Sendtrail's to set{hint}")
