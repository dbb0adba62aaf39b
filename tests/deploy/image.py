"""What deploy/Dockerfile says, and its build without an engine."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from docker.utils.build import exclude_paths

from tests.support.monitoring import DEPLOY

_TEXT = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")
_, _, BUILD_STAGE, FINAL_STAGE = re.split(r"^FROM .*", _TEXT, flags=re.MULTILINE)


def instructions(stage, name):
    return re.findall(rf"^{name} (.*)", stage, re.MULTILINE)


def _last(name):
    return instructions(FINAL_STAGE, name)[-1]


ENTRYPOINT = json.loads(_last("ENTRYPOINT"))
HEALTHCHECK = json.loads(_last("HEALTHCHECK").partition(" CMD ")[2])
USER = _last("USER")
SETTINGS = dict(pair.split("=") for pair in _last("ENV").split())
_PATH = SETTINGS.pop("PATH")


def context(checkout):
    """Return the files that Docker's own client would send from this folder."""
    lines = (DEPLOY.parent / ".dockerignore").read_text().splitlines()
    patterns = [line for line in lines if line and not line.startswith("#")]
    return {name for name in exclude_paths(str(checkout), patterns) if (checkout / name).is_file()}


def build(checkout, root, python):
    """Run the build stage with `root` for /. Keep what the image keeps, and return its PATH."""
    stage = root / "stage"
    for name in context(checkout):
        (stage / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(checkout / name, stage / "source" / name)
    (stage / "python").symlink_to(python)
    tools = os.pathsep.join([str(stage), str(Path(sys.executable).parent), os.environ["PATH"]])
    for step in instructions(BUILD_STAGE, "RUN"):
        moved = step.replace("/opt/", f"{root}/opt/")
        subprocess.run(
            moved, shell=True, check=True, cwd=stage / "source", env=os.environ | {"PATH": tools}
        )
    shutil.rmtree(stage / "source")
    # A virtual environment works only at the path where it was made.
    [made] = (root / "opt").iterdir()
    assert _last("COPY").split() == ["--from=build", *[f"/opt/{made.name}"] * 2]
    return _PATH.replace("/opt/", f"{root}/opt/").replace("$PATH", os.environ["PATH"])
