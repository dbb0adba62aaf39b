import json
import re
import stat
from importlib.resources import files

import jsonschema
import yaml
from dotenv import dotenv_values

from sendtrail.domain.health.services import SERVICES
from sendtrail.domain.tenants.accounts import client_properties
from sendtrail.infra.settings import Settings
from sendtrail.local.jars import KAFKA_POM
from sendtrail_gateway.deadlines import DRAIN_SECONDS
from tests.deploy.compose import FILE, FOLDER, TEXT, VARIABLE, make_passwords
from tests.support.monitoring import DEPLOY

CONTAINERS = FILE["services"]


def mounts(name):
    volumes = (volume.split(":") for volume in CONTAINERS[name].get("volumes", []))
    return {target: source for source, target, *_ in volumes}


def test_it_fits_the_compose_specification():
    schema = files("check_jsonschema") / "builtin_schemas/vendor/compose-spec.json"
    jsonschema.validate(FILE, json.loads(schema.read_text()))


def test_kafka_can_be_reached_from_outside_its_container():
    properties = (FOLDER / "kafka/server.properties").read_text()
    [listeners] = re.findall(r"^listeners=(.*)", properties, re.MULTILINE)
    assert re.findall(r"(\w+)://0\.0\.0\.0:", listeners) == ["CONTAINERS", "HOST"]


def test_what_it_refers_to_exists():
    for name, container in CONTAINERS.items():
        assert container.get("depends_on", {}).keys() <= CONTAINERS.keys()
        for source in mounts(name).values():
            assert source in FILE["volumes"] or (FOLDER / source).exists(), source
    build = CONTAINERS["init"]["build"]
    assert (FOLDER / build["context"] / build["dockerfile"]).samefile(DEPLOY / "Dockerfile")


def test_only_the_gateway_is_published_beyond_loopback():
    ports = [(name, port) for name, c in CONTAINERS.items() for port in c.get("ports", [])]
    assert [name for name, port in ports if not port.startswith("127.0.0.1:")] == ["gateway"]


def test_the_address_that_commands_use_for_kafka_is_the_hosts_too():
    address = CONTAINERS["cli"]["environment"]["SENDTRAIL_KAFKA_BOOTSTRAP_SERVERS"]
    assert CONTAINERS["cli"]["network_mode"] == "service:kafka"
    assert CONTAINERS["kafka"]["ports"] == [f"{address}:{address.partition(':')[2]}"]


def test_the_console_hands_tenants_the_address_that_is_published():
    console = dotenv_values(FOLDER / "settings.env") | CONTAINERS["console"]["environment"]
    kafka = {name: value for name, value in console.items() if name.endswith("BOOTSTRAP_SERVERS")}
    address = client_properties(Settings.parse(kafka), None)["bootstrap.servers"]
    assert CONTAINERS["kafka"]["ports"] == [f"{address}:{address.partition(':')[2]}"]


def test_kafka_is_the_version_that_the_tests_run():
    version = CONTAINERS["kafka"]["image"].removeprefix("apache/kafka:")
    assert f"<version>{version}</version>" in KAFKA_POM.read_text()


def test_services_restart_and_get_time_to_drain():
    for name in SERVICES:
        assert CONTAINERS[name]["restart"] == "unless-stopped"
        assert int(CONTAINERS[name]["stop_grace_period"].removesuffix("s")) > DRAIN_SECONDS + 2


def test_no_secret_has_a_default_and_the_script_makes_every_password(tmp_path):
    marks = {(found["name"], found["mark"], found["rest"]) for found in VARIABLE.finditer(TEXT)}
    assert {(name, rest) for name, mark, rest in marks if mark == "-"} == {("RESEND_API_KEY", "")}
    for container in CONTAINERS.values():
        for name, value in container.get("environment", {}).items():
            assert not re.search("PASSWORD|SECRET|DATABASE_URL", name) or ":?" in value, name
    made = make_passwords(tmp_path)
    assert made.keys() == {name for name, _, rest in marks if "make-passwords.sh" in rest}
    assert len({value for value in made.values() if len(value) == 48}) == len(made)


def test_the_script_keeps_what_is_there_and_closes_the_file(tmp_path):
    (tmp_path / ".env").write_text("KAFKA_PASSWORD=mine\nGRAFANA_PASSWORD=\nRESEND_API_KEY=re_1")
    made = make_passwords(tmp_path)
    assert (made["KAFKA_PASSWORD"], made["RESEND_API_KEY"]) == ("mine", "re_1")
    assert all(made.values())
    assert make_passwords(tmp_path) == made
    assert stat.S_IMODE((tmp_path / ".env").stat().st_mode) == 0o600


def test_grafana_is_led_to_the_dashboards_and_to_prometheus():
    def provisioned(kind):
        [file] = (FOLDER / mounts("grafana")[f"/etc/grafana/provisioning/{kind}"]).iterdir()
        return yaml.safe_load(file.read_text())

    [provider] = provisioned("dashboards")["providers"]
    path = provider["options"]["path"]
    home = CONTAINERS["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert (FOLDER / home.replace(path, mounts("grafana")[path])).is_file()
    [source] = provisioned("datasources")["datasources"]
    port = source["url"].removeprefix("http://prometheus:")
    assert f"--web.listen-address=0.0.0.0:{port}" in CONTAINERS["prometheus"]["command"]
    scraping = yaml.safe_load((FOLDER / "prometheus.yml").read_text())["global"]
    assert source["jsonData"]["timeInterval"] == scraping["scrape_interval"]
