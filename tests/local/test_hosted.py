"""As on hosted servers: Kafka over TLS with SASL, Postgres behind PgBouncer in transaction mode,
and no more rights than `init --print` asks for."""

import json
import os
from contextlib import closing

import psycopg
import pytest
from confluent_kafka import admin
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from sendtrail.domain.health.services import SERVICES
from sendtrail.domain.tenants.acls import Acl
from sendtrail.infra.settings import kafka_variables
from sendtrail.local.credentials import load_credentials
from sendtrail.local.ports import HOST, is_listening
from sendtrail.local.process import Program
from sendtrail.local.supervisor import Supervisor
from tests.support.brokers import TlsKafka, make_certificate
from tests.support.deployment import Deployment
from tests.support.ports import free_ports
from tests.support.programs import find_pgbouncer
from tests.support.resend import Resend
from tests.support.sender import Application
from tests.support.waiting import wait_for
from tests.support.webhooks import SECRET

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300), pytest.mark.xdist_group("servers")]


def start_pgbouncer(supervisor, folder, server_url, user):
    server, port = conninfo_to_dict(server_url), free_ports().gateway
    (users := folder / "users.txt").write_text(f'"{user}" "password"\n')
    (config := folder / "pgbouncer.ini").write_text(f"""
[databases]
* = host={server["host"]} port={server["port"]}
[pgbouncer]
listen_addr = {HOST}
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {users}
pool_mode = transaction
; So that session state fails always, and not only when connections happen to change hands.
server_reset_query = DISCARD ALL
server_reset_query_always = 1
""")
    as_nobody = ["--user=nobody"] * (os.geteuid() == 0)
    supervisor.start(Program("pgbouncer", [find_pgbouncer(), *as_nobody, str(config)], {}))
    supervisor.wait_until("pgbouncer", lambda: is_listening(port))
    return make_conninfo(host=HOST, port=port, user=user, password="password", dbname=user)


def provide(administrator, needs):
    """Make what `init --print` lists, for one tenant, and on one broker."""
    for need in needs:
        match need["kind"], need["needed"]:
            case "topic", _:
                name = need["name"].replace("NAME", "acme")
                topic = admin.NewTopic(name, need["partitions"], 1, config=need["config"])
                administrator.admin.create_topics([topic])[name].result()
            case "acl", "always":
                administrator.grant(Acl(**{name: need[name] for name in Acl.__annotations__}))
            case "sql", _:
                administrator.sql(need["command"])


@pytest.fixture(scope="module")
def hosted(servers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosted")
    with closing(Supervisor(folder)) as supervisor:
        broker = TlsKafka(folder, free_ports(), load_credentials(folder))
        supervisor.start(broker.prepare())
        supervisor.wait_until(broker.name, broker.is_ready)
        variables = servers | kafka_variables(broker.client_properties())
        with closing(Deployment(variables, folder / "services")) as deployment:
            name = deployment.name
            deployment.on_server(f"CREATE ROLE {name} LOGIN PASSWORD 'password'")
            deployment.on_server(f"REVOKE ALL ON DATABASE {name} FROM PUBLIC")
            limited = deployment.make_account(rights=False)
            url = start_pgbouncer(supervisor, folder, deployment.server_url, name)
            limited["SENDTRAIL_DATABASE_URL"] = url
            printed = deployment.run("init", "--print", "--json", **limited)
            provide(deployment, map(json.loads, printed.stdout.splitlines()))
            deployment.configure(**limited)
            yield deployment


def test_everything_works_with_what_was_printed(hosted):
    assert hosted.report("init")[0]["topics_made"] == []
    with closing(Resend()) as resend:
        hosted.use(resend)
        url = f"http://{HOST}:{hosted.port}/webhooks/resend"
        resend.add_webhook(url, secret=SECRET)
        hosted.start(*SERVICES)
        handover = hosted.add_tenant("acme")
        assert handover["kafka"]["security.protocol"] == "SASL_SSL"
        assert handover["acls_to_make"]

        events = resend.emails(20) + resend.emails(2, drop=1)
        with closing(Application(hosted, resend)) as app:
            app.await_state(app.send(tenant="acme"), "sent")
        wait_for(lambda: len(hosted.archived()) == len(events) + 2)
        hosted.settle()
        assert sorted(hosted.routed_ids()[handover["topic"]]) == sorted(hosted.archived())

        assert hosted.replay("--tenant", "acme")["sent"] == len(events) + 2
        assert hosted.report("repair", "--yes")[0]["lacking"] == 0
        assert len(hosted.run("events", "export").stdout.splitlines()) == len(events) + 2
        assert hosted.report("events", "erase", "ida@mail.example", "--yes")
        assert hosted.report("status")[0]["ready"]
        findings = map(json.loads, hosted.run("doctor", "--json").stdout.splitlines())
        assert [f for f in findings if f["result"] == "failed" and f["check"] != "resend"] == []
        for service in SERVICES:
            assert [line for line in hosted.log(service).splitlines() if '"paused"' in line] == []
        hosted.stop(*SERVICES)


def test_it_really_lacks_other_rights(hosted):
    hosted.init()
    result = hosted.run("tenants", "add", "other")
    assert result.returncode == 1
    assert b"Kafka refuses to make" in result.stderr
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        hosted.sql("CREATE SCHEMA other")


@pytest.mark.parametrize("wrong", ["authority", "password"])
def test_a_wrong_certificate_or_password_is_named(hosted, tmp_path, wrong):
    certificate, _ = make_certificate(tmp_path / "stranger")
    change, cause = {
        "authority": ({"ssl.ca.location": str(certificate)}, b"certificate verify failed"),
        "password": ({"sasl.password": "wrong"}, b"Authentication failed"),
    }[wrong]
    hosted.init()
    result = hosted.run("status", **kafka_variables(change))
    assert result.returncode == 1
    assert cause in result.stdout
