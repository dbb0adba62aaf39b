import re
import subprocess

import pytest
import typer
import yaml

from sendtrail.cli.main import app
from tests.support.monitoring import DEPLOY

PROMETHEUS, DOCS = DEPLOY / "prometheus", DEPLOY.parent / "docs"
RULES = {
    rule["alert"]: rule
    for group in yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"]
    for rule in group["rules"]
}


@pytest.mark.slow
def test_promtool_passes_the_configuration_and_every_case():
    subprocess.run(["promtool", "check", "config", PROMETHEUS / "prometheus.yml"], check=True)
    subprocess.run(["promtool", "test", "rules", *PROMETHEUS.glob("*.test.yml")], check=True)


def test_each_alert_has_a_case_that_fires_and_one_that_stays_quiet():
    cases = yaml.safe_load((PROMETHEUS / "alerts.test.yml").read_text())["tests"]
    checks = {(c["alertname"], "exp_alerts" in c) for t in cases for c in t["alert_rule_test"]}
    assert checks == {(name, fires) for name in RULES for fires in (True, False)}


def test_each_alert_has_a_runbook_entry_whose_commands_exist():
    _, *parts = re.split(r"^### (\w+)\n", (DOCS / "runbook.md").read_text(), flags=re.MULTILINE)
    entries = dict(zip(parts[::2], parts[1::2], strict=True))
    assert entries.keys() == RULES.keys()
    for name, entry in entries.items():
        assert RULES[name]["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"
        lines = re.findall(r"^sendtrail ([^#\n]+)", entry, re.MULTILINE)
        assert lines, name
        for words in map(str.split, lines):
            command = typer.main.get_command(app)
            while hasattr(command, "commands"):
                _, command, words = command.resolve_command(typer.Context(command), words)
            options = {option for parameter in command.params for option in parameter.opts}
            assert {word for word in words if word.startswith("--")} <= options, name
            assert command.callback, name  # The command itself, and not its line in the help.


def test_the_rules_read_only_documented_metrics():
    documented = re.findall(r"^\| `(sendtrail_\w+)", (DOCS / "monitoring.md").read_text(), re.M)
    read = {name for rule in RULES.values() for name in re.findall(r"sendtrail_\w+", rule["expr"])}
    assert read <= set(documented)
