"""Decoding the lists of a large body, whose elements take far more memory than their JSON."""

import msgspec

from sendtrail.domain.sending.attachments import MAX_COUNT, Attachment


class ShortList[Element]:
    """Decodes a JSON array, and stops at the first element too many. A `list` would read all."""

    def __init__(self, element: type[Element], most: int, what: str) -> None:
        places = [(f"n{place}", element, None) for place in range(most)]
        row = msgspec.defstruct("row", places, array_like=True, forbid_unknown_fields=True)
        self._decoder, self._too_many = msgspec.json.Decoder(row), f"at most {most} {what}"

    def decode(self, text: bytes | memoryview | msgspec.Raw) -> list[Element]:
        try:
            row = msgspec.structs.astuple(self._decoder.decode(text))
        except msgspec.ValidationError as error:
            raise ValueError(f"give a list of {self._too_many} ({error})") from None
        return [element for element in row if element is not None]


ATTACHMENTS = ShortList(Attachment, MAX_COUNT, "attachments")
