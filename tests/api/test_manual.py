"""docs/api.md says what the API does."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from sendtrail.api import limits
from sendtrail.api.endpoint import PREFIX
from sendtrail.api.endpoints import ENDPOINTS
from sendtrail.api.openapi import describe
from sendtrail.errors import SEND_STATUSES, STATUSES

MANUAL = (Path(__file__).parents[2] / "docs/api.md").read_text()


def table_of_paths():
    return "".join(
        f"| `{method.upper()} {path.removeprefix(PREFIX)}` | `{operation['security'][0]['key'][0]}`"
        f" | {'yes' if operation['x-for-tenants'] else 'no'} |\n"
        for path, operations in describe(ENDPOINTS)["paths"].items()
        for method, operation in operations.items()
    )


def test_the_table_of_paths_is_that_of_the_openapi_file():
    table = table_of_paths()
    assert MANUAL.rpartition("---|\n")[2] == table, f"It should be:\n{table}"


def test_the_codes_and_the_limits_are_the_real_ones():
    assert [c for c in STATUSES.keys() - SEND_STATUSES if f"`{c}`" not in MANUAL] == []
    kinds = limits.UNBOUND_KEY, limits.BOUND_KEY, limits.TENANT
    for field in ("rate", "open", "running"):
        assert " | ".join(str(getattr(kind, field)) for kind in kinds) in MANUAL


@pytest.mark.slow
def test_the_first_example_works(api, deployment, tmp_path):
    [example] = re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    said = subprocess.run(
        ["sh", "-e", "-c", example.replace("http://127.0.0.1:8701", api.url)],
        env=deployment.variables | {"PATH": path},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert said.returncode == 0, said.stdout + said.stderr
    tenant, end = json.JSONDecoder().raw_decode(said.stdout)
    assert tenant["topic"] == deployment.topics.of_tenant("initech")
    assert json.loads(said.stdout[end:]) == {"data": [], "next": None}
