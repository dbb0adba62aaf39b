"""Finding addresses in text, however they are escaped and whatever they run into.

Running text does not always show where an address begins or ends, so one `@` can have several
readings. None of them starts or stops inside a word: `frida@` is never read as `ida@`.
"""

import html
import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from sendtrail.domain.addresses.normalizing import INVISIBLE, normal_address

_MOST_LAYERS = 4  # of escaping, as of a link in a link in HTML
_MOST_CUTS = 5  # on each side of an `@`, so that odd text cannot slow a service
_AT = re.compile(r"@|%(?:25)*(?:40|26)|&(?:amp;)*(?:#|commat)|u0040")
_ESCAPE = re.compile(
    r"%[0-7][\da-f]|%[cd][\da-f]%[\da-f]{2}|%e[\da-f](?:%[\da-f]{2}){2}|%f\d(?:%[\da-f]{2}){3}"
    r'|&\#?\w{1,32};|(?-i:\\u)(?:d[89ab][\da-f]{2}(?-i:\\u))?[\da-f]{4}|(?-i:\\[nrt"/\\])'
    f"|{INVISIBLE.pattern}",
    re.IGNORECASE | re.ASCII,
)
_LETTER = r"\w\u0300-\u05bd\u0900-\u0963\u0981-\u0eff"  # with the marks that combine with them
_UNSPACED = r"[\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]"  # Their words touch an address.
_LOCAL_REVERSED = re.compile(rf"[{_LETTER}.+'!#$%&*/=?^`{{}}~-]+")
_HOST = re.compile(rf"[{_LETTER}-]+(?:\.[{_LETTER}-]+)+")
# After these an address may begin. A dot, a hyphen or an underscore joins the parts of a name.
_START = re.compile(r"(?:^|[!#$%&*/=?^`{}~]|\.\.|--)[.+'_-]*")
_LOOSE_START = re.compile(r"(?<=[\W_])|(?<=\d)(?=\D)|(?<=[a-z])(?=[A-Z])")
_END = re.compile(r"(?<=[^\W\d_])(?=[\d._-])")
_NEW_WORD = re.compile(r"(?<=[a-z])(?=\.?[A-Z])")
_NEW_SCRIPT = re.compile(rf"(?<={_UNSPACED})(?=[a-zA-Z0-9])|(?<=[a-zA-Z])(?={_UNSPACED})")
# The host goes on, as in `.com.au`. `It` and `In` begin sentences.
_MORE_HOST = re.compile(
    r"\.(?:[a-z]{2}|[A-Z]{2}|(?i:com|net|org|edu|gov|mil|int|biz|example|invalid|xn--.*))(?!\w)"
)
_ALONE = re.compile(r"\w[^=/?]*@[^_]+\.(?:[^\W\d_]+|(?i:xn--)[\w-]+)")
JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
# Nearly every recipient and Message-ID: it has one reading, which is its normal form.
_PLAIN_TOKEN = re.compile(
    r'"<?([a-z0-9][a-z0-9._+-]{0,63}@(?:[a-z0-9-]{1,63}\.){1,3}[a-z]{2,9})>?"'
)
# What LIKE cannot see through: an escaped letter, digit or invisible character.
_ESCAPED_LETTER = (
    r"(%(25)*|u00|&#x0*)(3[0-9]|[46][1-9a-f]|[57][0-9a])"
    r"|&#0*(4[89]|5[0-7]|6[5-9]|[7-9][0-9]|1[0-2][0-9]);"
    r"|u200[b-d]|\\342\\200\\21[345]|&zwn?j;|&#820[345];"
)


class Mention(NamedTuple):
    address: str  # in its normal form
    start: int
    end: int


def mentions(text: str, *, loosely: bool = False) -> Iterator[Mention]:
    """Yield each reading. `loosely` is for keys, which join an address to anything."""
    if not _AT.search(text):
        return
    plain, offsets = _unescaped(text)
    for at in (found.start() for found in re.finditer("@", plain)):
        local = _LOCAL_REVERSED.match(plain[max(0, at - 128) : at][::-1])
        if not (local and (host := _HOST.match(plain, at + 1, at + 320))):
            continue
        first, last = at - local.end(), host.end()
        is_set_apart = plain[first - 1 : first] in ("", "<") and plain[last : last + 1] in ("", ">")
        is_whole = not loosely and is_set_apart and bool(_ALONE.fullmatch(plain, first, last))
        # In a link a space is a `+`, which is then escaped less deeply than the `@`.
        width = offsets[at + 1] - offsets[at]
        pluses = (i for i in range(first, at) if plain[i] == "+")
        starts = {i + 1 for i in pluses if offsets[i + 1] - offsets[i] < width}
        starts |= {first + start for start in _starts(plain[first:at], is_whole, loosely)}
        ends = [at + 1 + end for end in _ends(host[0], is_whole, loosely)]
        for start in sorted({first, *sorted(starts - {at})[0 if loosely else -_MOST_CUTS :]}):
            for end in ends:
                yield Mention(normal_address(plain[start:end]), offsets[start], offsets[end])


def addresses_in_text(text: str, *, loosely: bool = False) -> set[str]:
    return {mention.address for mention in mentions(text, loosely=loosely)}


def addresses_in_json(document: str) -> set[str]:
    found: set[str] = set()
    for token in filter(_AT.search, JSON_STRING.findall(document)):
        if plain := _PLAIN_TOKEN.fullmatch(token):
            found.add(plain[1])
        else:
            found |= (_in_token if len(token) < 200 else _in_token.__wrapped__)(token)
    return found


def replace_address(text: str, address: str, placeholder: str) -> str:
    parts, done = [], 0
    for mention in mentions(text):
        if mention.address == address and mention.start >= done:
            parts += [text[done : mention.start], placeholder]
            done = mention.end
    return "".join([*parts, text[done:]])


def may_mention(column: str, address: str) -> tuple[str, tuple[str, str]]:
    """Return an SQL condition that narrows a `bytea` down to what `mentions` need look at."""
    local, _, domain = address.rpartition("@")
    alike_in_all_spellings = [label for label in domain.split(".") if not label.startswith("xn--")]
    runs = re.findall(r"[a-z0-9]+", " ".join([local, *alike_in_all_spellings]))
    text = f"lower(encode({column}, 'escape'))"
    return f"({text} LIKE %s OR {text} ~ %s)", ("%".join(["", *runs, ""]), _ESCAPED_LETTER)


@lru_cache(maxsize=1024)  # Most events have the same few senders.
def _in_token(token: str) -> frozenset[str]:
    return frozenset(addresses_in_text(json.loads(token)))


def _starts(local: str, is_whole: bool, loosely: bool) -> set[int]:
    patterns = [_NEW_SCRIPT, *[_START] * (not is_whole), *[_LOOSE_START] * loosely]
    return {0, *(found.end() for pattern in patterns for found in pattern.finditer(local))}


def _ends(host: str, is_whole: bool, loosely: bool) -> list[int]:
    patterns = [_NEW_SCRIPT, _NEW_WORD, *[_END] * (not is_whole)]
    cuts = {found.start() for pattern in patterns for found in pattern.finditer(host)}
    kept = [c for c in cuts if "." in host[:c] and (loosely or not _MORE_HOST.search(host, c))]
    return [len(host), *sorted(kept, reverse=True)[-_MOST_CUTS:]]


def _unescaped(text: str) -> tuple[str, Sequence[int]]:
    """Return the plain text, and where in the given one each character, and the end, stands."""
    offsets: Sequence[int] = range(len(text) + 1)
    for _ in range(_MOST_LAYERS):
        parts, moved, done = list[str](), list[int](), 0
        for escape in _ESCAPE.finditer(text):
            if (meant := _meaning(escape[0])) != escape[0]:
                parts += [text[done : escape.start()], meant]
                moved += [*offsets[done : escape.start()], *[offsets[escape.start()]] * len(meant)]
                done = escape.end()
        if not parts:
            break
        text, offsets = "".join([*parts, text[done:]]), [*moved, *offsets[done:]]
    return text, offsets


def _meaning(escape: str) -> str:
    match escape[0]:
        case "%":
            return unquote(escape)
        case "&":
            return html.unescape(escape)
        case "\\":
            return str(json.loads(f'"{escape}"'))
    return ""
