"""What an administrator has to make, where Sendtrail may make nothing itself."""

import shlex
from dataclasses import asdict
from typing import Any

from psycopg import sql

from sendtrail.domain.tenants.acls import NEEDED_RIGHTS, Acl, acls_by_hand
from sendtrail.infra.database import parse_url
from sendtrail.infra.kafka.topics import MOST_REPLICAS, Topics, TopicSpec
from sendtrail.infra.settings import Settings

Need = dict[str, Any]


def list_needs(settings: Settings) -> dict[str, list[Need]]:
    """Return them under headings, without asking any server."""
    topics = Topics(settings)
    each_tenant = topics.output_spec(f"{topics.tenant_prefix}NAME")
    making = acls_by_hand(settings, [("CREATE", "TOPIC")])
    return {
        "# Topics": [_topic(settings, spec, "always") for spec in topics.fixed_specs()],
        f"# One for each tenant, and likewise {topics.route_prefix}NAME for each named route": [
            _topic(settings, each_tenant, "for each tenant")
        ],
        "# ACLs": [_acl(settings, acl, "always") for acl in acls_by_hand(settings, NEEDED_RIGHTS)],
        "# Only if Sendtrail is to make topics itself, a tenant's at its first event": [
            _acl(settings, acl, "to make topics") for acl in making
        ],
        "-- In the database, as its owner": _grants(settings),
    }


def topic_setting_command(settings: Settings, topic: str, name: str, value: str) -> str:
    options = ["--alter", "--topic", topic, "--add-config", f"{name}=[{value}]"]
    return f"{_tool(settings, 'kafka-configs.sh')} {shlex.join(options)}"


def _topic(settings: Settings, spec: TopicSpec, needed: str) -> Need:
    layout = spec.on(MOST_REPLICAS)
    options = [
        *("--create", "--topic", layout.name, "--partitions", str(layout.partitions)),
        *("--replication-factor", str(layout.replicas)),
        *(
            word
            for name, value in layout.config.items()
            for word in ("--config", f"{name}={value}")
        ),
    ]
    command = f"{_tool(settings, 'kafka-topics.sh')} {shlex.join(options)}"
    return {"kind": "topic", "needed": needed, **asdict(layout), "command": command}


def _acl(settings: Settings, acl: Acl, needed: str) -> Need:
    command = f"{_tool(settings, 'kafka-acls.sh')} {acl.as_options()}"
    return {"kind": "acl", "needed": needed, **asdict(acl), "command": command}


def _tool(settings: Settings, name: str) -> str:
    servers = settings.kafka.get("bootstrap.servers", "HOST:PORT")
    return shlex.join([name, "--bootstrap-server", servers, "--command-config", "admin.properties"])


def _grants(settings: Settings) -> list[Need]:
    url = parse_url(settings.database_url) if settings.database_url else {}
    role = url.get("user", "sendtrail")
    names = {"role": sql.Identifier(role), "database": sql.Identifier(url.get("dbname", role))}
    statements = (
        "GRANT CONNECT, TEMPORARY ON DATABASE {database} TO {role};",
        "CREATE SCHEMA sendtrail;",
        "GRANT USAGE, CREATE ON SCHEMA sendtrail TO {role};",
    )
    return [
        {"kind": "sql", "needed": "always", "command": sql.SQL(text).format(**names).as_string()}
        for text in statements
    ]
