"""Commands for users to paste."""

import os
import shlex
import sys
from pathlib import Path


def command(*arguments: str, data_dir: Path | None = None) -> str:
    """Spell a `sendtrail` command that needs no activated environment or particular folder."""
    script = Path(sys.executable).with_name("sendtrail")
    program = [str(script)] if script.exists() else [sys.executable, "-m", "sendtrail"]
    line = shlex.join([*program, *arguments])
    return f"SENDTRAIL_DATA_DIR={shlex.quote(os.fspath(data_dir))} {line}" if data_dir else line
