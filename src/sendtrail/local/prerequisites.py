"""Finding the programs that the local stack needs, and installing those that are missing.

`make` runs this module before anything is installed, so it uses the standard library only.
"""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sendtrail.errors import SendtrailError

OLDEST_JAVA = 25
OLDEST_MAVEN = (3, 10)
OLDEST_POSTGRES = 14
_HOMEBREW = (Path("/opt/homebrew/opt"), Path("/usr/local/opt"))


@dataclass(frozen=True)
class Prerequisite:
    name: str
    find: Callable[[], object]
    apt: str  # a dependency, as `apt-get satisfy` takes it
    brew: str


def find_java() -> Path | None:
    home = os.environ.get("JAVA_HOME")
    candidates = [
        *([Path(home, "bin", "java")] if home else []),
        *_on_path("java"),
        *_matches([Path("/usr/lib/jvm")], "*/bin/java"),
        *_matches(_HOMEBREW, "openjdk*/bin/java"),
    ]
    fit = (java for java in candidates if _version(java, "-version")[0] >= OLDEST_JAVA)
    return next(fit, None)


def find_maven() -> Path | None:
    return next((mvn for mvn in _on_path("mvn") if _version(mvn, "-v") >= OLDEST_MAVEN), None)


def find_postgres(major: int | None = None) -> Path | None:
    """Return the folder of Postgres's server programs, of the given major version if any."""
    candidates = [
        *(initdb.resolve().parent for initdb in _on_path("initdb")),
        *_matches([Path("/usr/lib/postgresql")], "*/bin"),
        *_matches(_HOMEBREW, "postgresql*/bin"),
    ]
    for folder in candidates:
        found, _ = _version(folder / "postgres", "--version")
        if found == major or (major is None and found >= OLDEST_POSTGRES):
            return folder
    return None


JAVA = Prerequisite(
    f"Java {OLDEST_JAVA} or later",
    find_java,
    apt="default-jre-headless (>= 2:1.25) | openjdk-25-jre-headless",
    brew="openjdk",
)
MAVEN = Prerequisite("Maven 3.10 or later", find_maven, apt="maven (>= 3.10)", brew="maven")
POSTGRES = Prerequisite(
    f"PostgreSQL {OLDEST_POSTGRES} or later", find_postgres, apt="postgresql", brew="postgresql@17"
)
VENV = Prerequisite(
    "Python's venv module",
    lambda: importlib.util.find_spec("ensurepip"),
    apt=f"python3.{sys.version_info.minor}-venv",
    brew="python",
)


def ensure(wanted: Iterable[Prerequisite], *, assume_yes: bool) -> None:
    """Install what is missing, after asking once. Without leave, say how to install it."""
    missing = [prerequisite for prerequisite in wanted if not prerequisite.find()]
    if not missing:
        return
    names = ", ".join(prerequisite.name for prerequisite in missing)
    steps = _install_steps(missing)
    if not steps:
        raise SendtrailError(f"Missing: {names}. Found neither apt-get nor brew to install with.")
    line = " && ".join(map(shlex.join, steps))
    by_hand = SendtrailError(f"Missing: {names}. Install with this, then try again:\n  {line}")
    if not (assume_yes or sys.stdin.isatty()):
        raise by_hand
    print(f"Missing: {names}. This installs them:\n  {line}", file=sys.stderr)
    if not (assume_yes or _agrees()):
        raise by_hand
    for step in steps:
        if not shutil.which(step[0]):
            raise by_hand
        if subprocess.run(step, stdout=sys.stderr).returncode:
            raise SendtrailError(
                "The install failed. If your system's packages are too old, install those programs "
                f"from their makers.\n{by_hand}"
            )
    if still := [prerequisite.name for prerequisite in missing if not prerequisite.find()]:
        raise SendtrailError(f"Still missing after the install: {', '.join(still)}.")


def _install_steps(missing: Sequence[Prerequisite]) -> list[list[str]]:
    if shutil.which("apt-get"):
        sudo = ["sudo"] if os.geteuid() else []
        satisfy = ["apt-get", "satisfy", "-y", "--no-install-recommends"]
        return [
            [*sudo, "apt-get", "update"],
            [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", *satisfy, *(p.apt for p in missing)],
        ]
    if shutil.which("brew"):
        return [["brew", "install", *(prerequisite.brew for prerequisite in missing)]]
    return []


def _agrees() -> bool:
    print("Go ahead? [Y/n] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    return bool(answer) and answer.strip().lower() in ("", "y", "yes")


def _on_path(program: str) -> list[Path]:
    found = shutil.which(program)
    return [Path(found)] if found else []


def _matches(parents: Iterable[Path], pattern: str) -> list[Path]:
    return [found for parent in parents for found in sorted(parent.glob(pattern), reverse=True)]


def _version(program: Path, flag: str) -> tuple[int, int]:
    """Return the program's major and minor version, or zeros if it does not run."""
    try:
        said = subprocess.run([program, flag], capture_output=True, text=True)
    except OSError:
        return 0, 0
    version = re.search(
        r'(?:version "|\(PostgreSQL\) |Maven )(\d+)\.?(\d*)', said.stdout + said.stderr
    )
    return (int(version[1]), int(version[2] or 0)) if version else (0, 0)


if __name__ == "__main__":
    try:
        ensure([VENV, JAVA, MAVEN, POSTGRES], assume_yes="--yes" in sys.argv)
    except SendtrailError as error:
        sys.exit(str(error))
