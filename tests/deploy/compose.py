"""deploy/compose/, read as Compose reads it and run without an engine."""

import re
import shutil
import subprocess
from dataclasses import replace
from functools import partial

import psycopg
import yaml
from dotenv import dotenv_values

from sendtrail.domain.health.services import SERVICES
from sendtrail.local.credentials import Credentials
from sendtrail.local.jars import ensure_jars
from sendtrail.local.postgres import LocalPostgres
from tests.deploy import image
from tests.deploy.host import Container, Host
from tests.support.monitoring import DEPLOY
from tests.support.programs import find_alertmanager

FOLDER = DEPLOY / "compose"
TEXT = (FOLDER / "compose.yaml").read_text()
FILE = yaml.safe_load(TEXT)
VARIABLE = re.compile(r"\$\{(?P<name>\w+):(?P<mark>[?-])(?P<rest>[^}]*)}")


def make_passwords(folder):
    subprocess.run([shutil.copy(FOLDER / "make-passwords.sh", folder)], check=True)
    return dotenv_values(folder / ".env")


class Compose:
    """Runs all but Grafana."""

    def __init__(self, folder, secrets, settings):
        """`secrets` are added to .env, and `settings` to settings.env."""
        given = make_passwords(folder) | secrets
        self._services = yaml.safe_load(VARIABLE.sub(lambda v: given[v["name"]], TEXT))["services"]
        self._settings = settings
        self._folder = folder
        self.host = Host(folder, self._services)

    def up(self):
        self.host.start(self._prometheus())
        self.host.start(self.container("alertmanager"))
        self.host.start(self.container("kafka"))
        self._start_postgres()
        self.await_health("kafka")
        self.host.start(self.container("gateway"))
        init = self.host.run(self.container("init"))
        assert init.returncode == 0, init.stderr
        for name in set(SERVICES) - {"gateway"}:
            self.host.start(self.container(name))
        self.await_health("prometheus", "alertmanager", *SERVICES)

    def cli(self, *arguments):
        return self.host.run(self.container("cli"), [*image.ENTRYPOINT, *arguments])

    def is_healthy(self, name):
        check = self._services[name].get("healthcheck", {"test": ["CMD", *image.HEALTHCHECK]})
        return self.host.run(self.container(name), check["test"][1:]).returncode == 0

    def await_health(self, *names):
        for name in names:
            self.host.wait_until(partial(self.is_healthy, name))

    def container(self, name):
        service = self._services[name]
        environment = {}
        if service["image"] == "sendtrail":
            entrypoint, environment = image.ENTRYPOINT, dict(image.SETTINGS)
            for file in service["env_file"]:
                environment |= dotenv_values(FOLDER / file) | self._settings
        else:
            of_images = {"prometheus": ["prometheus"], "alertmanager": [find_alertmanager()]}
            entrypoint = service.get("entrypoint", of_images.get(name, []))
        mounts = {
            target: FOLDER / source if source.startswith(".") else None
            for source, target, *_ in (volume.split(":") for volume in service.get("volumes", []))
        }
        return Container(
            name,
            [*entrypoint, *service.get("command", [])],
            environment | service.get("environment", {}),
            mounts,
            {"/opt/kafka/libs": ensure_jars()},
        )

    def _prometheus(self):
        """With shorter intervals."""
        quick = self._folder / "prometheus.yml"
        quick.write_text((FOLDER / quick.name).read_text().replace(": 15s", ": 1s"))
        container = self.container("prometheus")
        container.mounts = {
            target: quick if source == FOLDER / quick.name else source
            for target, source in container.mounts.items()
        }
        return container

    def _start_postgres(self):
        """LocalPostgres does what the image's entry point would, for its user `sendtrail`."""
        container = self.container("postgres")
        given = container.environment
        credentials = Credentials(postgres_password=given["POSTGRES_PASSWORD"])
        postgres = LocalPostgres(self._folder, self.host.ports, credentials)
        assert postgres.url().startswith(f"postgresql://{given['POSTGRES_USER']}:")
        program = postgres.prepare()
        # Of two values for an option, the later holds.
        arguments = [*program.arguments, *container.command[1:]]
        self.host.supervisor.start(replace(program, arguments=arguments))
        self.await_health("postgres")
        with psycopg.connect(postgres.url(), autocommit=True) as db:
            db.execute(f"CREATE DATABASE {given['POSTGRES_DB']}")
