"""Running `sendtrail up` as a user would."""

import json
import os
import signal
import subprocess
import time
from contextlib import suppress

import psutil

from sendtrail.infra.settings import Settings, kafka_variables
from sendtrail.local.supervisor import stop_leftovers
from tests.support.deployment import SENDTRAIL, Observer
from tests.support.ports import free_ports
from tests.support.waiting import wait_for


class Up:
    def __init__(self, folder, command=SENDTRAIL, **popen):
        self.folder = folder
        self.data_dir = folder / ".sendtrail"
        self._command = command
        self._popen = {"cwd": folder, "stdin": subprocess.DEVNULL, "env": dict(os.environ)} | popen
        self._popen["env"].pop("SENDTRAIL_ENV_FILE", None)
        self._log = folder / "up.log"
        self.process = None

    def start(self, *, wait=True, port=None, **variables):
        port = free_ports().gateway if port is None else port
        options = self._popen | {"env": self._popen["env"] | variables}
        self.started_at = time.monotonic()
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*self._command, "up", "--port", str(port)], stdout=log, stderr=log, **options
            )
        if wait:
            self.wait_to_say("Ctrl-C stops everything")
        return self

    def output(self):
        return self._log.read_text()

    def wait_to_say(self, words):
        wait_for(lambda: words in self.output() or self.process.poll() is not None, 180)
        assert words in self.output()

    def run(self, *arguments):
        return subprocess.run(
            [*self._command, *arguments], capture_output=True, text=True, **self._popen
        )

    def report(self, *arguments):
        return [json.loads(line) for line in self.run(*arguments, "--json").stdout.splitlines()]

    def status(self):
        [status] = self.report("status", "--show-secrets")
        return status

    def pids(self):
        return {process["name"]: process["pid"] for process in self.status()["processes"]}

    def port(self):
        return int(self.status()["urls"]["gateway"].rpartition(":")[2])

    def observer(self):
        status = self.status()
        variables = kafka_variables(status["kafka"])
        return Observer(
            Settings.parse(variables | {"SENDTRAIL_DATABASE_URL": status["database_url"]})
        )

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def stop(self, number=signal.SIGTERM):
        """Stop it, and check that it ends well and leaves nothing running."""
        descendants = self.descendants()
        self.process.send_signal(number)
        assert self.process.wait(60) == 0, self.output()
        wait_for(lambda: not still_running(descendants), seconds=2)

    def close(self):
        print(self.output() if self.process else "")
        if self.process:
            self.process.terminate()
            self.process.wait(120)
        for mode in ("sandbox", "live"):
            stop_leftovers(self.data_dir / mode)


def still_running(processes):
    running = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                running.append(process)
    return running
