"""How the stand-in behaves. By default, as Resend does on a good day."""

from typing import Annotated, Any

import msgspec

_Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=86_400)]


class Switches(msgspec.Struct, forbid_unknown_fields=True):
    drop: _Share = 0  # of events: they count as delivered, as if a proxy had answered for us
    drop_replays: _Share = 0
    repeat: _Share = 0
    delay: _Seconds = 0
    reorder: _Seconds = 0  # a further delay, random and up to this
    speed: Annotated[float, msgspec.Meta(ge=1, le=1e6)] = 1  # of retries, and of what expires
    rate_limit: Annotated[int, msgspec.Meta(ge=1)] = 10
    fail_sends: _Share = 0  # They get a 503, and have no effect.
    lose_answers: _Share = 0  # of sends, which take effect all the same
    latency: _Seconds = 0  # of sends
    over_quota: bool = False
    endpoint_status: Annotated[int, msgspec.Meta(ge=200, le=599)] = 200  # of the endpoint for push
    endpoint_latency: _Seconds = 0
    refuses_example_com: bool = False  # Resend does.
    # Resend documents none of these. Turned off, they play the less likely case.
    webhooks_share_ids: bool = True
    lists_delivery_ids: bool = True
    permissive_batches: bool = True  # for every kind of fault

    def changed(self, changes: dict[str, Any]) -> Switches:
        return msgspec.convert(msgspec.structs.asdict(self) | changes, Switches)
