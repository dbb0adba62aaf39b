from enum import Enum


class Outcome(Enum):
    """Each way that a request can end. Resend shows the text beside a failed attempt."""

    ACCEPTED = 200, "ok"
    UNSIGNED = 400, "The svix-id, svix-timestamp or svix-signature header is missing."
    FORGED = 401, "The signature matches no known secret."
    STALE = 401, "The timestamp is more than five minutes from this server's clock."
    NOT_FOUND = 404, "Webhooks go to POST /webhooks/resend."
    WRONG_METHOD = 405, "Use POST."
    INCOMPLETE = 408, "The body did not arrive in full within 10 seconds."
    TOO_LARGE = 413, "The body is over 2 MiB."
    INTERNAL_ERROR = 500, "Internal error."
    OVERLOADED = 503, "Too many webhooks are waiting for Kafka. Try again."
    KAFKA_UNAVAILABLE = 503, "Kafka did not acknowledge the event. Try again."

    def __init__(self, status: int, text: str) -> None:
        self.status = status
        self.body = f"{text}\n".encode()
        self.index = len(type(self).__members__)


class RefusedError(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome
