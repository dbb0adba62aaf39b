"""Jars in the user's cache. Maven fetches them, so the user's mirrors and checksums apply."""

import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from sendtrail.errors import SendtrailError
from sendtrail.local.prerequisites import find_java, find_maven

KAFKA_POM = Path(__file__).with_name("pom.xml")
_COPY_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


def jar_folder(pom: Path = KAFKA_POM) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "sendtrail" / f"jars-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"


def ensure_jars(pom: Path = KAFKA_POM) -> Path:
    """Return the folder of the pom's dependencies. An interrupted download leaves no half of it."""
    folder = jar_folder(pom)
    if folder.exists():
        return folder
    what = "Apache Kafka (66 MB)" if pom == KAFKA_POM else f"the jars of {pom}"
    print(f"Downloading {what} with Maven, only this once ...", file=sys.stderr)
    folder.parent.mkdir(parents=True, exist_ok=True)
    java_home = Path(str(find_java())).resolve().parents[1]
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        Path(scratch, "pom.xml").write_bytes(pom.read_bytes())
        options = ["-B", "-C", "-q", "-DincludeScope=runtime", "-DoutputDirectory=jars"]
        maven = subprocess.run(
            [str(find_maven()), *options, _COPY_GOAL],
            cwd=scratch,
            # On macOS /usr/bin/java is only a launcher, with no home around it.
            env=os.environ | ({"JAVA_HOME": str(java_home)} if java_home != Path("/usr") else {}),
            capture_output=True,
            text=True,
        )
        if maven.returncode:
            said = "\n".join((maven.stdout + maven.stderr).strip().splitlines()[:5])
            raise SendtrailError(f"Maven could not fetch the jars:\n{said}")
        try:
            Path(scratch, "jars").rename(folder)
        except OSError:
            if not folder.exists():  # Otherwise another process was quicker.
                raise
    return folder
