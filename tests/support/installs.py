"""Installing Sendtrail outside the checkout."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def install(home, requirement, constraints=ROOT / "constraints.txt"):
    """Return the command."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home / "venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", home / "venv/bin/python", "install", "--quiet"]
    subprocess.run([*pip, "-c", constraints, requirement], check=True)
    return [str(home / "venv/bin/sendtrail")]


def install_commit(home, commit):
    """Install an earlier version from the repository's history, with its own pins."""
    (source := home / "source").mkdir(parents=True)
    tree = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    subprocess.run(["tar", "x"], input=tree, cwd=source, check=True)
    return install(home, source, source / "constraints.txt")
