"""The package manager here is a script that notes its arguments and makes the program appear."""

import io
import subprocess

import pytest

from sendtrail.errors import SendtrailError
from sendtrail.local.prerequisites import Prerequisite, ensure


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def calls(tmp_path):
    return tmp_path / "calls"


@pytest.fixture(params=["apt-get", "brew"])
def missing(request, tmp_path, calls, monkeypatch):
    scripts = {
        request.param: f'echo "$@" >> {calls}',
        "sudo": 'exec "$@"',
        "env": 'shift; exec "$@"',
    }
    for name, line in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    return [
        Prerequisite(name.title(), calls.exists, apt=f"{name} (>= 1) | other", brew=name)
        for name in ("java", "maven")
    ]


def test_it_lists_what_is_missing_and_asks_once(missing, calls, monkeypatch, capfd):
    monkeypatch.setattr("sys.stdin", Terminal("y\n"))
    ensure(missing, assume_yes=False)
    said = capfd.readouterr().err
    assert "Missing: Java, Maven" in said
    assert said.count("Go ahead?") == 1
    assert all(name in calls.read_text() for name in ("java", "maven"))


@pytest.mark.parametrize("stdin", [Terminal("n\n"), Terminal(""), io.StringIO("y\n")])
def test_without_leave_it_prints_a_command_that_works(missing, calls, monkeypatch, stdin):
    stdin.seek(0)
    monkeypatch.setattr("sys.stdin", stdin)
    with pytest.raises(SendtrailError) as refusal:
        ensure(missing, assume_yes=False)
    assert not calls.exists()
    subprocess.run(str(refusal.value).splitlines()[-1], shell=True, check=True)
    assert "maven" in calls.read_text()


def test_told_yes_it_needs_no_terminal(missing, calls, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO())
    ensure(missing, assume_yes=True)
    assert "java" in calls.read_text()
