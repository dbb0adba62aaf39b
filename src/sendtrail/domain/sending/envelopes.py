"""Reading all but the contents of a stored email."""

import msgspec

_Addresses = list[str] | str | None


class _Tag(msgspec.Struct):
    name: str
    value: str


class Envelope(msgspec.Struct, rename={"sender": "from", "pairs": "tags"}):
    sender: str | None = None
    to: _Addresses = None
    cc: _Addresses = None
    bcc: _Addresses = None
    subject: str | None = None
    pairs: list[_Tag] = []

    @property
    def recipients(self) -> list[str]:
        fields = filter(None, (self.to, self.cc, self.bcc))
        return [one for field in fields for one in ([field] if isinstance(field, str) else field)]

    @property
    def tags(self) -> dict[str, str]:
        return {tag.name: tag.value for tag in self.pairs}


_decode = msgspec.json.Decoder(Envelope).decode


def read_envelope(email: str | None) -> Envelope:
    """It is empty if the email has been dropped. One that cannot be read must stop no other."""
    try:
        return _decode(email or "{}")
    except msgspec.DecodeError:
        return Envelope()
