"""Brokers in other shapes than the one that `up` runs."""

import subprocess

from sendtrail.local.kafka import LocalKafka
from sendtrail.local.ports import HOST


class SharedKafka(LocalKafka):
    """Also takes the services' password as it is: SCRAM costs each connection 4,096 hashes.

    Tenants' accounts, and the tests that run `up`, still sign in with SCRAM.
    """

    def client_properties(self):
        return super().client_properties() | {"sasl.mechanism": "PLAIN"}

    def _security(self):
        properties, client = super()._security(), self.client_properties()
        properties["listener.name.clients.sasl.enabled.mechanisms"] += ",PLAIN"
        properties["listener.name.clients.plain.sasl.jaas.config"] = (
            "org.apache.kafka.common.security.plain.PlainLoginModule required "
            f'user_{client["sasl.username"]}="{client["sasl.password"]}";'
        )
        return properties


class ClusterNode(LocalKafka):
    """One of several, with Kafka's own timeouts. Clients reach it through a proxy."""

    def __init__(self, folder, number, all_ports, credentials):
        self.name, self.number, self._all_ports = f"kafka-{number}", number, all_ports
        super().__init__(folder, all_ports[number], credentials)
        self.port, self.proxy_port = self._ports.kafka, self._ports.gateway

    def _node(self):
        voters = (f"{n}@{HOST}:{ports.controller}" for n, ports in self._all_ports.items())
        others = f"BROKERS://{HOST}:{self.port + 2},CONTROLLER://{HOST}:{self._ports.controller}"
        return {
            "process.roles": "broker,controller",
            "node.id": self.number,
            "controller.quorum.voters": ",".join(voters),
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "BROKERS",
            "listeners": f"CLIENTS://{HOST}:{self.port},{others}",
            "advertised.listeners": f"CLIENTS://{HOST}:{self.proxy_port},{others}",
            "auto.create.topics.enable": "false",
            "offsets.topic.num.partitions": 3,
            "transaction.state.log.num.partitions": 3,
            "log.cleaner.dedupe.buffer.size": 32 * 1024 * 1024,
            "log.cleaner.backoff.ms": 2000,
            # A week, as far as a run can wait for one.
            "offsets.retention.minutes": 1,
            "offsets.retention.check.interval.ms": 2000,
            "num.network.threads": 1,
            "num.io.threads": 4,
        }

    def _security(self):
        properties = super()._security()
        for name, value in list(properties.items()):
            if name.startswith("listener.name.clients."):
                properties[name.replace("clients", "brokers")] = value
        properties["listener.security.protocol.map"] += ",BROKERS:SASL_PLAINTEXT"
        return properties


class TlsKafka(LocalKafka):
    """Takes SCRAM only over TLS, with a certificate that is its own authority."""

    def __init__(self, folder, ports, credentials):
        super().__init__(folder, ports, credentials)
        self.certificate, self._both = make_certificate(folder / "broker")

    def client_properties(self):
        tls = {"security.protocol": "SASL_SSL", "ssl.ca.location": str(self.certificate)}
        return super().client_properties() | tls

    def _security(self):
        return super()._security() | {
            "listener.security.protocol.map": "CLIENTS:SASL_SSL,CONTROLLER:SASL_PLAINTEXT",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self._both,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificate,
        }


def make_certificate(stem):
    """Return its file, and one that has its key as well."""
    certificate, key = stem.with_suffix(".crt"), stem.with_suffix(".key")
    subprocess.run(
        [
            *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1"),
            *("-subj", f"/CN={stem.name}", "-addext", f"subjectAltName=IP:{HOST}"),
            *("-keyout", key, "-out", certificate),
        ],
        check=True,
        capture_output=True,
    )
    key.write_text(key.read_text() + certificate.read_text())
    return certificate, key
