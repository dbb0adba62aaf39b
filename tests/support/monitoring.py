"""Real Prometheus and Alertmanager, on deploy/ with only addresses and waits changed."""

import json
import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import httpx
import yaml

from sendtrail.local import probes
from sendtrail.local.process import Program
from sendtrail.local.supervisor import Supervisor
from tests.support.ports import free_ports
from tests.support.programs import find_alertmanager
from tests.support.receiver import receiving
from tests.support.waiting import wait_for

DEPLOY = Path(__file__).parents[2] / "deploy"


def query(address, expression):
    answer = httpx.get(f"http://{address}/api/v1/query", params={"query": expression}, timeout=30)
    assert answer.is_success, answer.text
    return answer.json()["data"]["result"]


class Monitoring:
    def __init__(self, folder):
        self._folder = shutil.copytree(DEPLOY, folder / "monitoring")
        self._supervisor = Supervisor(self._folder)
        port = free_ports().gateway
        self._alertmanager, self._prometheus = f"127.0.0.1:{port}", f"127.0.0.1:{port + 10}"
        self.notifications = []
        self._running = ExitStack()
        self._running.callback(self._supervisor.close)
        noting = receiving(lambda body, _: self.notifications.append(json.loads(body)))
        self._receiver = self._running.enter_context(noting)

    def start_alertmanager(self):
        file = self._folder / "alertmanager/alertmanager.yml"
        config = yaml.safe_load(file.read_text().replace("http://127.0.0.1:5001", self._receiver))
        config["route"] |= {"group_wait": "1s", "group_interval": "1s"}
        file.write_text(yaml.safe_dump(config))
        options = [f"--storage.path={self._folder}/silences", "--cluster.listen-address="]
        self._start(find_alertmanager(), file, self._alertmanager, options)

    def start_prometheus(self, ports, **thresholds):
        file = self._folder / "prometheus/prometheus.yml"
        config = yaml.safe_load(file.read_text().replace("127.0.0.1:9093", self._alertmanager))
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        for target in config["scrape_configs"][0]["static_configs"]:
            port = int(target["targets"][0].partition(":")[2]) - 8700 + ports.gateway
            target["targets"] = [f"127.0.0.1:{port}"]
        file.write_text(yaml.safe_dump(config))
        rules = yaml.safe_load((file.parent / "thresholds.yml").read_text())
        for rule in rules["groups"][0]["rules"]:
            if (name := rule["record"].rpartition(":")[2]) in thresholds:
                rule["expr"] = f"vector({thresholds[name]})"
        (file.parent / "thresholds.yml").write_text(yaml.safe_dump(rules))
        options = [f"--storage.tsdb.path={self._folder}/series"]
        self._start(shutil.which("prometheus"), file, self._prometheus, options)

    def query(self, expression):
        return query(self._prometheus, expression)

    def post_alerts(self, alerts):
        httpx.post(f"http://{self._alertmanager}/api/v2/alerts", json=alerts).raise_for_status()

    def uninhibited(self):
        url = f"http://{self._alertmanager}/api/v2/alerts?inhibited=false"
        return [alert["labels"] for alert in httpx.get(url).json()]

    def pages(self):
        return [
            (notification["groupLabels"]["alertname"], notification["status"])
            for notification in self.notifications
            if notification["receiver"] == "pages"
        ]

    def close(self):
        self._running.close()

    def _start(self, program, config, address, options):
        arguments = [program, f"--config.file={config}", f"--web.listen-address={address}"]
        self._supervisor.start(Program(Path(program).name, [*arguments, *options], os.environ))
        wait_for(lambda: probes.answers(f"http://{address}/-/ready"))
