"""One replica of each pod, as a plain process."""

from contextlib import closing
from functools import partial

import httpx
import pytest
import yaml

from sendtrail.domain.health.services import SERVICES
from sendtrail.infra.settings import KAFKA_PREFIX
from sendtrail.local.probes import answers
from tests.deploy.host import Container, Host
from tests.deploy.manifests import CONTAINERS, PODS, container, port_of, specs
from tests.support.monitoring import DEPLOY, query
from tests.support.waiting import wait_for
from tests.support.webhooks import SECRET, email_event, post

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture
def host(tmp_path):
    (tmp_path / "host").mkdir()
    with closing(Host(tmp_path / "host")) as started:
        yield started


def passes(host, name, probe):
    request = CONTAINERS[name][f"{probe}Probe"]["httpGet"]
    return answers(f"http://{host.address(port_of(name, request['port']), name)}{request['path']}")


def await_probe(host, probe, *names):
    for name in names:
        host.wait_until(partial(passes, host, name, probe))


def service_port(host, name):
    [port] = specs("Service")[name]["ports"]
    return host.port(port_of(name, port["targetPort"]))


def prometheus(host, folder):
    """On the job for Kubernetes, with the targets that its discovery would find."""
    config = yaml.safe_load((DEPLOY / "prometheus/kubernetes.yml").read_text())
    [job] = config["scrape_configs"]
    job["scrape_interval"] = "1s"
    del job["kubernetes_sd_configs"]
    job["static_configs"] = [
        {"targets": [host.address(port["containerPort"], name)], "labels": discovered(name, port)}
        for name in SERVICES
        for port in CONTAINERS[name]["ports"]
    ]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    options = [f"--config.file={folder}/prometheus.yml", "--web.listen-address=0.0.0.0:9090"]
    return Container("prometheus", ["prometheus", *options], {})


def discovered(name, port):
    facts = {"name": f"{name}-0", "phase": "Running", "container_port_name": port["name"]}
    for label, value in PODS[name]["metadata"]["labels"].items():
        facts["label_" + label.replace(".", "_").replace("/", "_")] = value
    return {f"__meta_kubernetes_pod_{fact}": value for fact, value in facts.items()}


def test_pods_wait_for_the_job_then_take_a_webhook_and_are_scraped(blank, host, tmp_path):
    given = blank.variables
    secrets = {
        "sendtrail": {n: given[n] for n in ("SENDTRAIL_DATABASE_URL", "RESEND_WEBHOOK_SECRET")},
        "sendtrail-kafka": {n: value for n, value in given.items() if n.startswith(KAFKA_PREFIX)},
    }
    pod = partial(container, secrets=secrets, settings={"SENDTRAIL_TOPIC_PREFIX": blank.name})
    host.start(prometheus(host, tmp_path))
    for name in SERVICES:
        host.start(pod(name))
    await_probe(host, "liveness", *SERVICES)
    waiting = set(SERVICES) - {"gateway"}
    await_probe(host, "startup", *waiting)
    assert not [name for name in waiting if passes(host, name, "readiness")]

    for _ in ("install", "upgrade"):
        job = host.run(pod("init"))
        assert job.returncode == 0, job.stderr
    for probe in ("startup", "readiness"):
        await_probe(host, probe, *SERVICES)
    hooks = [email_event(kind, email_id="1") for kind in ("sent", "delivered")]
    post(service_port(host, "gateway"), hooks)
    blank.assert_whole(hooks)
    assert answers(f"http://127.0.0.1:{service_port(host, 'sender')}/healthz")
    console = httpx.get(f"http://127.0.0.1:{service_port(host, 'console')}/", timeout=30)
    assert "Sendtrail" in console.text
    [to_portal] = specs("Service")["portal"]["ports"]
    portal = host.address(port_of("console", to_portal["targetPort"]))
    assert "Email portal" in httpx.get(f"http://{portal}/", timeout=30).text

    def scraped():
        found = query(host.address(9090), 'up{job="sendtrail"}')
        return sorted((row["metric"]["service"], row["value"][1]) for row in found)

    wait_for(lambda: scraped() == [(name, "1") for name in sorted(SERVICES)])


def test_without_kafka_a_gateway_does_not_start_but_would_stay_in_its_service(host):
    secrets = {
        "sendtrail": {"RESEND_WEBHOOK_SECRET": SECRET},
        "sendtrail-kafka": {f"{KAFKA_PREFIX}BOOTSTRAP_SERVERS": f"127.0.0.1:{host.ports.kafka}"},
    }
    host.start(container("gateway", secrets, {}))
    for probe in ("liveness", "readiness"):
        await_probe(host, probe, "gateway")
    assert not passes(host, "gateway", "startup")
