"""Schemathesis holds the API to its OpenAPI file."""

import subprocess
import sys
from pathlib import Path

import pytest

from sendtrail.domain.access.keys import digest_of
from sendtrail.operations.operation import Request
from tests.api.two_tenants import two_tenants

CHECKS = [
    *("not_a_server_error", "status_code_conformance", "content_type_conformance"),
    "response_schema_conformance",
]


@pytest.mark.slow
def test_no_request_gets_a_server_error_or_an_undescribed_answer(servers, tmp_path, monkeypatch):
    with two_tenants(servers, tmp_path) as (api, *_):
        # Pinned behind the port, so that no generated value can name another host, close the
        # broker that all tests share, or wait.
        stand_in, _ = api.deployment.settings.resend_access()
        pinned = {"url": stand_in, "close_cluster": False, "wait": 0}
        parse, secret = Request.parse.__func__, api.admin.headers["authorization"].split()[1]
        own_key = f"key_{digest_of(secret).hex()[:16]}"

        def parse_pinned(kind, fields):
            if fields.get("id") == own_key:  # The run must not revoke it.
                fields = fields | {"id": "another"}
            return parse(kind, fields | {n: v for n, v in pinned.items() if n in kind.model_fields})

        monkeypatch.setattr(Request, "parse", classmethod(parse_pinned))
        options = {
            "--url": api.url,
            "--header": f"Authorization: Bearer {secret}",
            "--checks": ",".join(CHECKS),
            "--phases": "fuzzing",
            "--max-examples": "6",
            "--seed": "1",
            "--generation-database": "none",
            "--suppress-health-check": "all",
        }
        command = [Path(sys.executable).with_name("schemathesis"), "run", "--no-shrink"]
        arguments = [f"{api.url}/api/v1/openapi.json", *(p for o in options.items() for p in o)]
        run = subprocess.run([*command, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
        assert api.admin.get("/jobs").is_success
        assert len(api.deployment.sql("SELECT DISTINCT action FROM sendtrail.activity")) > 10
