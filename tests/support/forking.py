"""Starting a service by a fork of a process that has its libraries loaded already.

Loading them is most of a start, and the quick tests start hundreds of services.
"""

import gc
import multiprocessing
import os
import sys

from sendtrail.cli.main import main
from sendtrail.local.process import Program

# None of these registers a metric, so each service still exposes only its own.
_LOADED = """
    aiohttp.web confluent_kafka.admin fastavro httpx jinja2.sandbox prometheus_client psycopg
    pytest resend structlog uvloop sendtrail.api.app sendtrail.cli.run
    sendtrail.operations.job_kinds
"""
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__, *_LOADED.split()])


class ForkedCommand(Program):
    """Its arguments are those of `sendtrail`."""

    def spawn(self, output):
        process = _Process(target=_run, args=[self.arguments, dict(self.environment), output.name])
        process.start()
        return process


class _Process(_CONTEXT.Process):
    """As much of `Popen` as the supervisor uses."""

    wait = _CONTEXT.Process.join


def _run(arguments, environment, log):
    gc.freeze()
    os.setsid()
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(output, stream)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["sendtrail", *arguments]
    main()
