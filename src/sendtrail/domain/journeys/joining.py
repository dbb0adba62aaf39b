"""Joining a step's text with its layout and partials into one template."""

from collections.abc import Callable
from typing import Literal

from sendtrail.domain.journeys.markup import insertions
from sendtrail.domain.journeys.origins import LINE_BREAK, mark
from sendtrail.domain.journeys.partials import Partial
from sendtrail.errors import RefusedError

Body = Literal["html", "text"]
_DEEPEST = 10
_MOST_INSERTIONS, _MOST_CHARACTERS = 500, 4 * 1024 * 1024


class Joiner:
    """Joins one part. `origin` names it in errors, as in `step 2 html`."""

    def __init__(
        self, find: Callable[[str], Partial | None], locales: list[str], body: Body, origin: str
    ) -> None:
        self._find, self._locales, self._body, self._origin = find, locales, body, origin
        self._pieces: list[str] = []
        self._insertions = self._characters = 0
        self._content: str | None = None  # what `{{ content }}` stands for, while in a layout
        self._content_is_placed = False

    def join(self, source: str, layout: str | None) -> str:
        frame = self._partial(layout, self._origin) if layout else None
        if layout and frame:
            self._content = source
            self._add(frame, f"{self._origin}, layout {layout}", (layout,))
            if not self._content_is_placed:
                cause = f"the {self._body} of the layout {layout!r} has no {{{{ content }}}}"
                raise _refusal(self._origin, cause)
        else:
            self._add(source, self._origin, ())
        return "".join(self._pieces)

    def _add(self, source: str, origin: str, within: tuple[str, ...], trim: bool = False) -> None:
        self._characters += len(source)
        self._insertions += 1
        if self._insertions > _MOST_INSERTIONS or self._characters > _MOST_CHARACTERS:
            cause = f"it has over {_MOST_INSERTIONS} partials, or over 4 MiB with them"
            raise _refusal(self._origin, cause)
        self._pieces.append(mark(origin, 1, trim_before=trim))
        at = 0
        for tag in insertions(source):
            if tag.partial is None and self._content is None:
                continue  # Outside a layout, `content` is an ordinary variable.
            self._pieces.append(source[at : tag.start])
            if tag.partial:
                place = f"{origin}, line {_line_at(source, tag.start)}"
                self._include(tag.partial, place, within, tag.trims_before)
            else:
                content, self._content = self._content, None
                self._add(content or "", self._origin, (), tag.trims_before)
                self._content, self._content_is_placed = content, True
            at = tag.end
            self._pieces.append(mark(origin, _line_at(source, at), trim_after=tag.trims_after))
        self._pieces.append(source[at:])

    def _include(self, name: str, place: str, within: tuple[str, ...], trim: bool) -> None:
        if name in within:
            raise _refusal(place, f"the partial {name!r} includes itself")
        if len(within) >= _DEEPEST:
            raise _refusal(place, f"partials are nested over {_DEEPEST} deep")
        if not (source := self._partial(name, place)):
            raise _refusal(place, f"the partial {name!r} has no {self._body}")
        self._add(source, f"{self._origin}, partial {name}", (*within, name), trim)

    def _partial(self, name: str, place: str) -> str | None:
        if not (partial := self._find(name)):
            raise _refusal(place, f"there is no partial {name!r}")
        translations = partial.locales or {}
        candidates = [*(translations[tag] for tag in self._locales if tag in translations), partial]
        return next(filter(None, (getattr(bodies, self._body) for bodies in candidates)), None)


def _line_at(source: str, position: int) -> int:
    return len(LINE_BREAK.findall(source, 0, position)) + 1


def _refusal(place: str, cause: str) -> RefusedError:
    return RefusedError("template_error", f"{place[0].upper()}{place[1:]}: {cause}.")
