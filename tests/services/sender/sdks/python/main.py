"""Makes each call with Resend's SDK, and prints what it saw. test_sdks.py judges that."""

import json
import os

import resend
from resend import Batch, Emails
from resend.exceptions import ResendError

plain = {"from": "Acme <hello@acme.example>", "to": os.environ["TO"], "subject": "Hi"}
plain["html"] = "<p>A &amp; B</p>"
batch = [plain, plain | {"to": "nobody"}, plain]
receipt = plain | {
    "cc": "cc@mail.example",
    "bcc": ["bcc@mail.example"],
    "reply_to": "help@acme.example",
    "headers": {"X-Order": "7"},
    "tags": [{"name": "category", "value": "receipt"}],
    "attachments": [{"filename": "receipt.pdf", "content": list(b"%PDF")}],
}
once = {"idempotency_key": os.environ["TO"]}


def fails(call, *arguments):
    try:
        call(*arguments)
    except ResendError as error:
        return f"{type(error).__name__} {error.code} {error.error_type}: {error.message}"


def send_with_a_wrong_key():
    key, resend.api_key = resend.api_key, "re_wrong"
    try:
        Emails.send(plain)
    finally:
        resend.api_key = key


sent = Emails.send(receipt, once)["id"]
later = Emails.send(plain | {"scheduled_at": "in 1 hour"})["id"]
Emails.update({"id": later, "scheduled_at": "in 2 days"})
scheduled = Emails.get(later)
Emails.cancel(later)

seen = {
    "sent": sent,
    "repeated": Emails.send(receipt, once)["id"],
    "got": Emails.get(sent),
    "strict": Batch.send([plain, plain])["data"],
    "permissive": Batch.send(batch, {"batch_validation": "permissive"}),
    "scheduled": scheduled,
    "canceled": Emails.get(later),
    "errors": [
        fails(Batch.send, batch),
        fails(Emails.send, plain | {"subject": ""}),
        fails(Emails.send, plain, once),
        fails(Emails.send, plain | {"from": "a@pending.example"}),
        fails(send_with_a_wrong_key),
        fails(resend.Domains.list),
    ],
}
print(json.dumps(seen))
