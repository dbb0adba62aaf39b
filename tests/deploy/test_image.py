"""The image's context and user. tests/local/test_installs.py runs its build."""

import subprocess

from sendtrail.infra.settings import Settings
from tests.deploy import image
from tests.support.monitoring import DEPLOY

ROOT = DEPLOY.parent
LOCAL = [
    ".env",
    ".git/config",
    ".sendtrail/live/secrets.json",
    ".venv/bin/python",
    "acme.json",
    "deploy/compose/.env",
    "services/gateway/live.env",
    "services/gateway/tls.key",
    "src/.env",
    "src/sendtrail/.sendtrail/live/secrets.json",
    "src/sendtrail/__pycache__/settings.pyc",
]


def test_every_port_can_be_reached_from_outside_the_container():
    settings = Settings.parse(image.SETTINGS).model_dump()
    assert {value for name, value in settings.items() if name.endswith("_host")} == {"0.0.0.0"}


def test_the_context_has_the_product_and_nothing_local(tmp_path):
    listed = ["git", "ls-files", "schemas", "services", "src"]
    needed = subprocess.check_output(listed, cwd=ROOT, text=True).splitlines()
    needed += ["README.md", "constraints.txt", "pyproject.toml"]
    for name in [*needed, *LOCAL]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert image.context(tmp_path) == set(needed)


def test_kubernetes_can_tell_that_the_user_is_not_root():
    assert all(int(number) > 0 for number in image.USER.split(":"))
