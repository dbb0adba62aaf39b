import json
import os
import re
import shutil
import signal
import stat
import subprocess
import time
from contextlib import closing

import httpx
import psutil
import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from sendtrail.domain.health.services import SERVICES
from sendtrail.errors import SendtrailError
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.settings import Settings, kafka_variables
from sendtrail.local.ports import Ports
from sendtrail.local.process import Program
from sendtrail.local.supervisor import Supervisor, read_roster, stop_leftovers
from tests.support.up import still_running
from tests.support.waiting import wait_for
from tests.support.webhooks import SECRET, Load, email_event, post, post_once


def whole_emails(count):
    return [
        email_event(kind, email_id=email_id)
        for email_id in (os.urandom(8).hex() for _ in range(count))
        for kind in ("sent", "delivered")
    ]


def paste(command):
    """Run a printed command in a new shell: no settings, no virtual environment, elsewhere."""
    return subprocess.Popen(
        command, shell=True, cwd="/", env={"PATH": os.defpath}, stdout=subprocess.PIPE, text=True
    )


def check_printed_commands(up):
    commands = [line for line in up.output().splitlines() if "SENDTRAIL_DATA_DIR=" in line]
    assert len(commands) >= 4
    for command in commands:
        endings = {"tail": " --from-start --limit 1", "endpoint": " --no-follow"}
        ending = endings.get(command.split()[-1], "")
        with paste(command + ending) as pasted:
            pasted.stdout.read()
        assert pasted.returncode == 0, command


def check_the_sandboxs_endpoint(up):
    """The printed commands have added it."""
    [endpoint] = up.report("endpoints", "list")
    wait_for(lambda: "svix-signature" in up.run("sandbox", "endpoint", "--no-follow").stdout)
    up.report("sandbox", "set", "--endpoint-status", "500")
    tested = up.run("endpoints", "test", endpoint["id"])
    assert (tested.returncode, "set to fail" in tested.stdout) == (1, True)
    assert up.status()["ready"]  # A broken endpoint is its tenant's trouble.
    [link] = up.report("portal", "link", "acme")
    with httpx.Client(follow_redirects=True) as browser:
        portal = browser.get(link["url"]).url
        assert "set to fail" in browser.get(portal.join(f"/endpoint?id={endpoint['id']}")).text


@pytest.mark.slow
def test_a_newcomer_sees_the_sandbox_work_and_then_goes_live_with_a_clean_slate(up):
    up.start(port=0)
    assert "SANDBOX" in up.output()
    up.wait_to_say("A gap is open")
    assert all(words in up.output() for words in ("being archived", "being routed", "fetched back"))
    wait_for(lambda: up.report("gaps", "list", "--diagnosis", "mail_stuck"))
    assert [gap["kind"] for gap in up.report("gaps", "list")] == ["no_outcome"]
    assert up.report("tail", "--stored")
    [link] = re.findall(r"http\S+/sign-in\S+", up.output())
    assert "Events by type" in httpx.Client(follow_redirects=True).get(link).text
    [curl] = [line for line in up.output().splitlines() if line.startswith("  curl")]
    answers = [json.loads(paste(curl).communicate()[0]) for _ in range(2)]
    assert [answer["status"] for answer in answers] == ["queued", "duplicate"]
    [email] = wait_for(lambda: up.report("sandbox", "mail"))
    assert (email["to"], email["subject"]) == (["ida@example.com"], "Reset your password, Ida")
    [sdk_call] = [line for line in up.output().splitlines() if line.startswith("  env ")]
    assert len({paste(sdk_call).communicate()[0] for _ in range(2)}) == 1
    wait_for(lambda: len(up.report("sandbox", "mail")) == 2)
    check_printed_commands(up)
    check_the_sandboxs_endpoint(up)
    [switches] = up.report("sandbox", "set", "--drop-replays", "1")
    assert (switches["drop_replays"], switches["rate_limit"]) == (1, 10)
    assert "already running" in up.run("up").stderr
    samples = len(up.report("events", "list"))
    assert samples > 2000

    # A secret that is set meanwhile does not reach a restarted service of the sandbox.
    port, gateway = up.port(), up.pids()["gateway"]
    (up.folder / ".env").write_text(f"RESEND_WEBHOOK_SECRET={SECRET}\n")
    os.kill(gateway, signal.SIGKILL)
    wait_for(lambda: (up.data_dir / "sandbox/logs/gateway.log").read_text().count("listening") == 2)
    assert post_once(port, email_event()) == 401
    up.stop(signal.SIGINT)

    up.start()
    assert "LIVE" in up.output()
    assert (up.status()["mode"], up.report("events", "list")) == ("live", [])
    assert "This installation is live" in up.run("simulate").stderr
    post(up.port(), hooks := whole_emails(5))
    up.observer().assert_whole(hooks)
    check_printed_commands(up)
    up.stop()
    assert up.status()["ready"] is False

    (up.folder / ".env").unlink()
    assert "with RESEND_WEBHOOK_SECRET set as before" in up.run("events", "list").stderr
    up.start()
    assert "LIVE installation is NOT running" in up.output()
    assert len(up.report("events", "list")) >= samples
    assert up.run("events", "show", hooks[0].event_id).returncode == 1


@pytest.mark.slow
def test_nobody_gets_in_without_the_passwords(up):
    up.start(RESEND_WEBHOOK_SECRET=SECRET)
    status, ports = up.status(), Ports(up.port())
    kafka = status["kafka"]
    controller = {"bootstrap.servers": f"127.0.0.1:{ports.controller}"}
    for properties in (
        {"bootstrap.servers": kafka["bootstrap.servers"]},
        kafka | {"sasl.password": "guess"},
        kafka | controller | {"sasl.mechanism": "PLAIN", "sasl.password": "guess"},
    ):
        with pytest.raises(SendtrailError, match=r"(?i)authentication"):
            Cluster(Settings.parse(kafka_variables(properties)), timeout=2).partition_counts()
    with pytest.raises(psycopg.OperationalError, match="password"):
        psycopg.connect(make_conninfo(status["database_url"], password="guess"))

    assert stat.S_IMODE((up.data_dir / "live").stat().st_mode) == 0o700
    passwords = [SECRET, kafka["sasl.password"], status["database_url"].split(":")[2].split("@")[0]]
    public = up.output() + up.run("status").stdout
    for process in up.descendants():
        public += " ".join(process.cmdline())
        for connection in process.net_connections("all"):
            if connection.status == psutil.CONN_LISTEN:
                assert connection.laddr.ip == "127.0.0.1"
            assert not (isinstance(connection.laddr, str) and connection.laddr), "a Unix socket"
    public += "".join(log.read_text() for log in (up.data_dir / "live/logs").iterdir())
    assert not any(password in public for password in passwords)


@pytest.mark.slow
def test_it_restarts_whatever_dies_and_loses_nothing(up):
    up.start(RESEND_WEBHOOK_SECRET=SECRET)
    observer = up.observer()
    with Load(up.port(), most_emails=150_000) as load:
        for name, pid in up.pids().items():
            os.kill(pid, signal.SIGKILL)
            wait_for(lambda name=name, pid=pid: up.pids()[name] != pid and up.status()["ready"])
    observer.assert_whole(load.posted)
    up.stop()


@pytest.mark.slow
def test_a_frozen_broker_gets_no_200_and_the_gateway_recovers(up):
    up.start(RESEND_WEBHOOK_SECRET=SECRET)
    port, broker, hooks = up.port(), up.pids()["kafka"], whole_emails(2)
    assert post_once(port, hooks[0]) == 200
    os.kill(broker, signal.SIGSTOP)
    started = time.monotonic()
    assert post_once(port, hooks[1]) == 503
    assert time.monotonic() - started < 10
    os.kill(broker, signal.SIGCONT)
    post(port, hooks[1:])
    up.observer().assert_whole(hooks)


@pytest.mark.slow
@pytest.mark.parametrize("victims", ["itself", "everything"])
def test_it_recovers_from_its_own_kill_9_with_its_data(up, victims):
    up.start(RESEND_WEBHOOK_SECRET=SECRET)
    post(up.port(), before := whole_emails(200))
    orphans = up.descendants()
    up.process.kill()
    up.process.wait()
    for orphan in orphans if victims == "everything" else []:
        orphan.kill()
    assert up.status()["ready"] is False

    up.start(RESEND_WEBHOOK_SECRET=SECRET)
    assert not still_running(orphans)
    post(up.port(), before[:50] + (after := whole_emails(20)))
    up.observer().assert_whole(before + after)
    up.stop()


def test_a_copy_of_the_folder_has_no_claim_on_the_originals_processes(tmp_path):
    original, copy = tmp_path / "original", tmp_path / "copy"
    with closing(Supervisor(original)) as supervisor:
        supervisor.start(Program("sleeper", ["sleep", "60"], os.environ))
        [sleeper] = read_roster(original).processes
        stop_leftovers(shutil.copytree(original, copy))
        assert sleeper.is_running()
        stop_leftovers(original)
        assert not sleeper.is_running()


@pytest.mark.slow
def test_stopped_while_starting_it_leaves_nothing_and_starts_again(up):
    for moment in ("initdb", "kafka.Kafka", "run router"):
        up.start(wait=False)
        wait_for(lambda moment=moment: moment in command_lines(up.descendants()))
        up.stop(signal.SIGINT)
        assert "Traceback" not in up.output()
    assert up.start().status()["ready"]


def command_lines(processes):
    return " ".join(
        " ".join(p.as_dict(["cmdline"])["cmdline"] or []) for p in still_running(processes)
    )


def test_given_a_kafka_and_a_database_it_starts_neither(up, blank):
    given = {name: value for name, value in blank.variables.items() if "DATA_DIR" not in name}
    up.start(**given)
    assert up.pids().keys() == set(SERVICES)
    post(up.port(), hooks := whole_emails(50))
    up.stop()
    assert len(blank.archived()) == len(hooks)  # It drained.
    blank.assert_routed_once(hooks)


@pytest.mark.parametrize(
    "variables",
    [
        {"SENDTRAIL_DATABASE_URL": "postgresql://127.0.0.1:1/x"},
        {"SENDTRAIL_KAFKA_BOOTSTRAP_SERVERS": "127.0.0.1:1"},
        {"RESEND_API_KEY": "re_key"},
        {"RESEND_WEBHOOK_SECRET": ""},
    ],
)
def test_it_is_no_sandbox_once_anything_live_is_named(up, variables):
    up.start(wait=False, **variables)
    assert up.process.wait(30) == 1
    assert "RESEND_WEBHOOK_SECRET" in up.output()
    assert not up.data_dir.exists()
