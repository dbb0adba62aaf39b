import json
import subprocess
import sys

from tests.support.webhooks import SECRET

PROGRAM = f"""
import logging, structlog
from sendtrail.logs import configure_logs
configure_logs("archiver")
logging.getLogger("library").error("Key (recipient)=(ida@example.com) exists")
try:
    raise ValueError("{SECRET} at postgresql://me:hunter2@db/x")
except ValueError:
    structlog.get_logger().exception("paused")
"""


def test_what_a_library_quotes_is_redacted():
    log = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True).stderr
    library, own = map(json.loads, log.splitlines())
    assert library["event"] == "Key (recipient)=([redacted]) exists"
    assert (own["service"], own["level"], own["event"]) == ("archiver", "error", "paused")
    assert own["exception"].endswith("ValueError: [redacted] at [redacted]")
