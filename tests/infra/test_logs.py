import json
import subprocess
import sys
from collections import Counter

import pytest

from tests.support.webhooks import SECRET

PROGRAM = f"""
import logging, structlog
from sendtrail.infra.logs import configure_logs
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


REPEATING = """
import logging, structlog, sys
from sendtrail.infra.logs import configure_logs
configure_logs("archiver", window_seconds=1)
log = structlog.get_logger()
for number in range(500):
    log.error("paused", error=f"No space for block {number}")
    logging.getLogger("library").warning(f"Connection {number} failed")
for number in range(30):
    log.error("event_expired", event_id=f"msg_{number}")
sys.stdin.read()
"""


@pytest.mark.parametrize("exits", [False, True])
def test_a_repeated_error_is_bounded_and_what_was_left_out_is_counted(exits):
    pipes = {"stdin": subprocess.DEVNULL if exits else subprocess.PIPE, "stderr": subprocess.PIPE}
    lines, told = Counter(), Counter()
    with subprocess.Popen([sys.executable, "-c", REPEATING], **pipes) as program:
        for entry in map(json.loads, program.stderr):
            kind = entry["event"].split()[0]
            lines[kind] += 1
            told[kind] += 1 + entry.get("left_out", 0)
            if told.total() >= 1030:
                break
    assert told == {"paused": 500, "Connection": 500, "event_expired": 30}
    assert lines["paused"] + lines["Connection"] < 100
    assert lines["event_expired"] == 30
