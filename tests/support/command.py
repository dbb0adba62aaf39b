"""Calling `sendtrail` in the test's own process, which saves the start of an interpreter."""

import io
import os
import sys
import threading
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest.mock import patch

from sendtrail.cli.main import main

_ONE_AT_A_TIME = threading.Lock()  # The environment and the streams are the whole process's.


class _Output(io.BytesIO):
    def close(self):
        """Stay readable, though a command closes its wrapper."""


class _Terminal(io.StringIO):
    def isatty(self):
        return True


def run_command(arguments, variables, typed=None):
    """Return what `subprocess.run` would. `typed` is a person's answer at a terminal."""
    out, err = (io.TextIOWrapper(_Output(), "utf-8", write_through=True) for _ in range(2))
    stdin = io.TextIOWrapper(io.BytesIO()) if typed is None else _Terminal(typed)
    with (
        _ONE_AT_A_TIME,
        patch.dict(os.environ, variables),
        patch.multiple(sys, argv=["sendtrail", *map(os.fsdecode, arguments)], stdin=stdin),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as end:
            status = end.code
    if isinstance(status, str):
        print(status, file=err)
        status = 1
    return CompletedProcess(arguments, status, out.buffer.getvalue(), err.buffer.getvalue())
