"""A process ends when it is done, whatever is logged on its way out."""

import subprocess
import sys

PROGRAM = """
import logging
from sendtrail.infra.logs import configure_logs

class Forgotten:
    def __del__(self, error=logging.getLogger("asyncio").error):
        error("Task was destroyed but it is pending!")

configure_logs("sender")
forgotten = Forgotten()
forgotten.cycle = forgotten
del forgotten
"""


def test_an_error_that_is_logged_while_python_exits_does_not_hang_it():
    ended = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, timeout=10)
    assert (ended.returncode, b"Task was destroyed" in ended.stderr) == (0, True)
