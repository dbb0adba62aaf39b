"""The real command, with a router that signals itself at one point of a batch.

Usage: faulty_router.py POINT SIGNAL run router
"""

import os
import signal
import sys

from sendtrail.cli.main import main
from sendtrail.infra.consuming.stage import Batch
from sendtrail_router.output import Output

point, number = sys.argv.pop(1), signal.Signals[sys.argv.pop(1)]


def fault_before(owner, method):
    original = getattr(owner, method)

    def faulty(*arguments):
        setattr(owner, method, original)
        os.kill(os.getpid(), number)
        return original(*arguments)

    setattr(owner, method, faulty)


def fault_before_commit():
    send = Output._send

    def faulty(output, producer, *arguments):
        Output._send = send
        results = send(output, producer, *arguments)
        producer.flush()
        os.kill(os.getpid(), number)
        return results

    Output._send = faulty


match point:
    case "claimed":
        fault_before(Output, "commit")
    case "written":
        fault_before_commit()
    case "committed":
        fault_before(Batch, "store_positions")
main()
