"""The bytes of a request to an endpoint."""

import time
from urllib.parse import quote

from yarl import URL

from sendtrail.domain.push.model import Delivery, Endpoint
from sendtrail.domain.push.signing import Signer

_TAIL = (
    b"Content-Length: %d\r\n"
    b"svix-id: %b\r\nsvix-timestamp: %d\r\nsvix-signature: %b\r\n"
    b"webhook-id: %b\r\nwebhook-timestamp: %d\r\nwebhook-signature: %b\r\n"
    b"\r\n%b"
)


class RequestBuilder:
    def __init__(self, endpoint: Endpoint) -> None:
        self.url = url = URL(endpoint.url)
        self._signer = Signer(endpoint)
        headers = {"Host": url.host_port_subcomponent, "Content-Type": "application/json"}
        if "user-agent" not in map(str.lower, endpoint.headers):
            headers["User-Agent"] = "Sendtrail"
        lines = (f"{name}: {value}\r\n" for name, value in (headers | endpoint.headers).items())
        # A token in the query may be signed as it is spelled, and yarl would undo some escapes.
        target = URL(endpoint.url, encoded=endpoint.url.isascii()).raw_path_qs
        self._head = f"POST {target} HTTP/1.1\r\n{''.join(lines)}".encode()

    def build(self, delivery: Delivery) -> bytes:
        event_id, body, now = delivery.event_id, delivery.body, int(time.time())
        is_plain = event_id.isascii() and event_id.isprintable()
        spelled = (event_id if is_plain else quote(event_id)).encode()
        signed = (spelled, now, self._signer.sign(spelled, now, body))
        return self._head + _TAIL % (len(body), *signed, *signed, body)
