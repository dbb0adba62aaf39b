"""Containers as plain processes, with their addresses, ports and paths moved."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from sendtrail.infra.service import OPS_PORT_OFFSETS
from sendtrail.local.prerequisites import find_java, find_postgres
from sendtrail.local.process import Program
from sendtrail.local.supervisor import Supervisor, read_roster
from tests.support.ports import free_ports
from tests.support.waiting import wait_for

_OPS_PORT = 8710


@dataclass
class Container:
    name: str
    command: list[str]
    environment: dict[str, str]
    mounts: dict[str, Path | None] = field(default_factory=dict)  # by target; None is a volume
    files: dict[str, Path] = field(default_factory=dict)  # for paths of the image's own


class Host:
    def __init__(self, folder, names=()):
        """`names` are those by which the containers reach each other."""
        self.ports, spare = free_ports(), free_ports().gateway
        self._moved = {port: port - 8700 + self.ports.gateway for port in range(8700, 8722)}
        self._moved |= {5432: self.ports.postgres, 9090: spare, 9092: spare + 1, 9093: spare + 2}
        self._names = [*names, "0.0.0.0", "127.0.0.1"]
        self._folder = folder
        self.supervisor = Supervisor(folder)
        programs = [Path(sys.executable).parent, find_java().parent, find_postgres()]
        self._path = os.pathsep.join([*map(str, programs), os.environ["PATH"]])

    def lead(self, port, *, to):
        """Send what is meant for this port to a server of the test's."""
        self._moved[port] = to

    def port(self, port, name=None):
        """Every container has the same operations port, so that one needs the name."""
        if port == _OPS_PORT:
            return self.ports.gateway + OPS_PORT_OFFSETS.get(name, 10)
        return self._moved[port]

    def address(self, port, name=None):
        return f"127.0.0.1:{self.port(port, name)}"

    def program(self, container, command=None):
        command = [self._move(container, word) for word in command or container.command]
        environment = {name: self._move(container, v) for name, v in container.environment.items()}
        environment |= {"PATH": self._path, "LC_ALL": "C.UTF-8"}
        return Program(container.name, command, environment, folder=self._folder)

    def start(self, container):
        for target, source in container.mounts.items():
            self._mount(container, source, self._root(container) / target.lstrip("/"))
        self.supervisor.start(self.program(container))

    def run(self, container, command=None):
        """Run the container to its end, or a command as if inside it."""
        for target, source in container.mounts.items():
            if not source:
                self._mount(container, source, self._root(container) / target.lstrip("/"))
        program = self.program(container, command)
        return subprocess.run(
            program.arguments,
            env=program.environment,
            cwd=program.folder,
            capture_output=True,
            text=True,
        )

    def wait_until(self, condition):
        """Nothing restarts here, so a container that ends fails the test."""

        def is_ready():
            for process in read_roster(self._folder).processes:
                assert process.is_running(), self._log(process.name)
            return condition()

        wait_for(is_ready, 120)

    def close(self):
        self.supervisor.stop(*OPS_PORT_OFFSETS)
        self.supervisor.close()
        for log in self.supervisor.logs.iterdir():
            print(self._log(log.stem))  # shown if a test failed

    def _log(self, name):
        return f"--- {name}\n" + (self.supervisor.logs / f"{name}.log").read_text()[-3000:]

    def _root(self, container):
        return self._folder / "containers" / container.name

    def _mount(self, container, source, target):
        if not source:
            target.mkdir(parents=True, exist_ok=True)
        elif source.is_dir():
            for child in source.iterdir():
                self._mount(container, child, target / child.name)
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(self._move(container, source.read_text()))

    def _move(self, container, text):
        """In one pass, so that nothing is moved twice."""
        paths = {path: f"{self._root(container)}{path}" for path in container.mounts}
        paths |= container.files

        def moved(found):
            if path := found["path"]:
                return str(paths[path])
            if not found["port"]:
                return "127.0.0.1"
            host = found["host"]
            owner = host if host in OPS_PORT_OFFSETS else container.name
            return f"{'127.0.0.1:' if host else ''}{self.port(int(found['port']), owner)}"

        pattern = (
            rf"(?<![\w/-])(?P<path>{_any(paths) or '(?!)'})"
            rf"|\b(?:(?P<host>{_any(self._names)}):|(?<![\w.:]))(?P<port>{_any(self._moved)})\b"
            r"|\b0\.0\.0\.0\b"
        )
        return re.sub(pattern, moved, text)


def _any(choices):
    return "|".join(re.escape(str(choice)) for choice in choices)
