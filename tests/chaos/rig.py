"""An installation on the cluster, with two replicas of each service."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

import psycopg
from confluent_kafka import KafkaException
from psycopg.conninfo import make_conninfo

from sendtrail.domain.health.services import PIPELINE, SERVICES
from sendtrail.errors import SendtrailError
from sendtrail.infra.service import WEBHOOK_PATH
from sendtrail.local.ports import HOST
from tests.support.deployment import SENDTRAIL, Deployment
from tests.support.ports import free_port
from tests.support.resend import Resend
from tests.support.sender import Application
from tests.support.waiting import wait_for
from tests.support.webhooks import SECRET

SLO = timedelta(seconds=5)
PATIENCE = 150


def patiently(action, seconds=PATIENCE):
    """Wait for a true result, from servers that may still be coming back."""

    def attempt():
        with suppress(KafkaException, SendtrailError, psycopg.OperationalError):
            return action()

    return wait_for(attempt, seconds)


class Rig:
    def __init__(self, servers, folder, launcher=SENDTRAIL):
        self.servers, self.links, self.folder = servers, servers.links, folder
        self._launcher = launcher
        self.deployment = deployment = Deployment(servers.variables, folder)
        deployment.configure(SENDTRAIL_WATERMARK_INTERVAL="1s")  # the default
        self.resend = Resend(servers.fronts["resend"] + 1)
        self.webhook_url = f"http://{HOST}:{servers.fronts['gateway']}{WEBHOOK_PATH}"
        self.sender_url = f"http://{HOST}:{servers.fronts['sender']}"
        self.replicas = set()
        del deployment.variables["SENDTRAIL_TOPIC_PARTITIONS"]
        deployment.use(self.resend)
        deployment.configure(
            SENDTRAIL_GAP_SLO=f"{SLO.seconds}s",
            SENDTRAIL_RECONCILE_INTERVAL="5s",
            SENDTRAIL_RECONCILE_PATIENCE="3s",
            SENDTRAIL_RESEND_RATE="50",
        )

    def set_up(self, replicas=2):
        self.deployment.init()
        self.resend.ours = self.resend.add_webhook(self.webhook_url, secret=SECRET)
        self.resend.switch(drop=0.02, repeat=0.1, lose_answers=0.02, latency=0.05, speed=20)
        self.app = Application(self.deployment, self.resend)
        self.start(*(f"{service}.{n + 1}" for service in SERVICES for n in range(replicas)))
        return self

    def named(self, service):
        return sorted(name for name in self.replicas if name.startswith(f"{service}."))

    def start(self, *names, launcher=None, wait=True):
        for name in names:
            launch = launcher or self._launcher
            self.deployment.start(name, launcher=launch, wait=False, **self._variables(name))
            self.replicas.add(name)
        for name in names if wait else ():
            wait_for(lambda name=name: self.deployment.is_ready(name), PATIENCE)

    def stop(self, *names):
        self.deployment.stop(*names)
        self.replicas -= set(names)

    def dead(self):
        return [name for name in self.replicas if not self.deployment.process(name).is_running()]

    def await_flow(self, *consumers, after=None):
        after = after or datetime.now(UTC)
        query = (
            "SELECT count(*) FROM sendtrail.watermarks WHERE consumer = ANY(%s) AND watermark > %s"
        )
        names = list(consumers or PIPELINE)
        patiently(lambda: self.deployment.sql(query, names, after) == [(len(names),)])

    def close(self):
        self.deployment.stop(*self.replicas)
        self.resend.close()

    def _variables(self, name):
        service, _, number = name.partition(".")
        fronts, url = self.servers.fronts, self.deployment.variables["SENDTRAIL_DATABASE_URL"]
        own_port = fronts[service] + int(number) if service in fronts else free_port()
        listening = service in ("gateway", "sender", "console")
        return {
            "RESEND_API_URL": f"http://{HOST}:{fronts['resend']}",
            "SENDTRAIL_DATABASE_URL": make_conninfo(url, port=self.servers.database_proxy),
            "SENDTRAIL_INSTANCE_ID": "",
            **({"SENDTRAIL_PORTAL_PORT": str(free_port())} if service == "console" else {}),
            **({f"SENDTRAIL_{service.upper()}_PORT": str(own_port)} if listening else {}),
        }
