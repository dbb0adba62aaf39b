"""A one-node Apache Kafka, run from its jars, that lets in only those who have its password."""

import os
import shutil
import sys
from pathlib import Path

from sendtrail.local.credentials import Credentials
from sendtrail.local.files import private_folder, write_private
from sendtrail.local.jars import ensure_jars
from sendtrail.local.ports import HOST, Ports, is_listening
from sendtrail.local.prerequisites import find_java
from sendtrail.local.process import Program

_USER = "sendtrail"
_MECHANISM = "SCRAM-SHA-512"
_JVM_OPTIONS = (
    "-Xms256m",
    "-Xmx1g",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    *(["-XX:+UseTransparentHugePages"] if sys.platform == "linux" else []),
    "-XX:+ExitOnOutOfMemoryError",
    "-Djava.net.preferIPv4Stack=true",
)
_LOGIN = "org.apache.kafka.common.security.{}LoginModule required {};"


class LocalKafka:
    name = "kafka"

    def __init__(self, folder: Path, ports: Ports, credentials: Credentials) -> None:
        self._folder = folder / self.name
        self._ports = ports
        self._credentials = credentials

    def client_properties(self) -> dict[str, str]:
        return {
            "bootstrap.servers": f"{HOST}:{self._ports.kafka}",
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": _MECHANISM,
            "sasl.username": _USER,
            "sasl.password": self._credentials.kafka_password,
        }

    def prepare(self) -> Program:
        private_folder(self._folder)
        if not (self._folder / "data").exists():
            self._format()
        return self._java("kafka.Kafka", self._write_config("data"))

    def is_ready(self) -> bool:
        # The broker opens its port last, when it has recovered its logs and is unfenced.
        return is_listening(self._ports.kafka)

    def _format(self) -> None:
        draft = self._folder / "data.new"
        shutil.rmtree(draft, ignore_errors=True)
        account = f"{_MECHANISM}=[name={_USER},password={self._credentials.kafka_password}]"
        arguments = [
            *("kafka.tools.StorageTool", "format", "--add-scram", account),
            *("-t", self._credentials.cluster_id, "-c", self._write_config(draft.name)),
        ]
        # Through a file, since any user can read a process's arguments.
        file = write_private(self._folder / "format.arguments", "\n".join(arguments))
        self._java(f"@{file.name}").run_to_end()
        file.unlink()
        draft.rename(self._folder / "data")

    def _java(self, *arguments: str) -> Program:
        logging = f"-Dlog4j2.configurationFile={Path(__file__).with_name('log4j2.properties')}"
        java = [str(find_java()), *_JVM_OPTIONS, logging, "-cp", f"{ensure_jars()}/*"]
        # Without a UTF-8 locale Java cannot open a path that has other letters than ASCII's.
        environment = {"PATH": os.defpath, "LC_ALL": "C.UTF-8"}
        return Program(self.name, [*java, *arguments], environment, folder=self._folder)

    def _write_config(self, data_folder: str) -> str:
        properties = {"log.dirs": data_folder, **self._node(), **self._security()}
        lines = "".join(f"{name}={value}\n" for name, value in properties.items())
        return write_private(self._folder / "server.properties", lines).name

    def _node(self) -> dict[str, object]:
        clients, controller = (f"{HOST}:{p}" for p in (self._ports.kafka, self._ports.controller))
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "CLIENTS",
            "listeners": f"CLIENTS://{clients},CONTROLLER://{controller}",
            "auto.create.topics.enable": "false",
            # With no replica to fall back on, an acknowledgement has to mean "on disk".
            "log.flush.interval.messages": 1,
            # A group that is forgotten sooner than its events would get them all again.
            "offsets.retention.minutes": 45 * 24 * 60,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
            "group.initial.rebalance.delay.ms": 0,
            # After a crash the broker cannot register again until its old session is over.
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 4000,
            "log.cleaner.dedupe.buffer.size": 32 * 1024 * 1024,
            "num.network.threads": 1,
            "num.io.threads": 4,
        }

    def _security(self) -> dict[str, object]:
        scram = f'username="{_USER}" password="{self._credentials.kafka_password}"'
        # The controller holds the SCRAM accounts, so it cannot be reached with one.
        password = self._credentials.controller_password
        plain = f'username="{_USER}" password="{password}" user_{_USER}="{password}"'
        return {
            "listener.security.protocol.map": "CLIENTS:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
            "sasl.mechanism.inter.broker.protocol": _MECHANISM,
            "sasl.mechanism.controller.protocol": "PLAIN",
            "listener.name.clients.sasl.enabled.mechanisms": _MECHANISM,
            "listener.name.controller.sasl.enabled.mechanisms": "PLAIN",
            "listener.name.clients.scram-sha-512.sasl.jaas.config": _LOGIN.format(
                "scram.Scram", scram
            ),
            "listener.name.controller.plain.sasl.jaas.config": _LOGIN.format("plain.Plain", plain),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": f"User:{_USER}",
        }
