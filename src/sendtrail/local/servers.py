"""Starting Kafka and Postgres, for `up`, the tests and the benchmark alike."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sendtrail.infra.settings import kafka_variables
from sendtrail.local import prerequisites
from sendtrail.local.credentials import load_credentials
from sendtrail.local.jars import ensure_jars, jar_folder
from sendtrail.local.kafka import LocalKafka
from sendtrail.local.ports import Ports
from sendtrail.local.postgres import LocalPostgres
from sendtrail.local.supervisor import Supervisor


def install(*, kafka: bool = True, postgres: bool = True, assume_yes: bool) -> None:
    """Get the programs and jars that the servers need."""
    wanted = {
        prerequisites.JAVA: kafka,
        prerequisites.MAVEN: kafka and not jar_folder().exists(),
        prerequisites.POSTGRES: postgres,
    }
    prerequisites.ensure([p for p, needed in wanted.items() if needed], assume_yes=assume_yes)
    if kafka:
        ensure_jars()


def start_servers(
    supervisor: Supervisor, folder: Path, ports: Ports, *, kafka: bool = True, postgres: bool = True
) -> dict[str, str]:
    """Start the servers with their data in `folder`. Return the settings that reach them."""
    credentials = load_credentials(folder)
    servers: list[LocalKafka | LocalPostgres] = []
    variables: dict[str, str] = {}
    if kafka:
        servers.append(broker := LocalKafka(folder, ports, credentials))
        variables |= kafka_variables(broker.client_properties())
    if postgres:
        servers.append(database := LocalPostgres(folder, ports, credentials))
        variables["SENDTRAIL_DATABASE_URL"] = database.url()
    with ThreadPoolExecutor() as pool:
        for program in pool.map(lambda server: server.prepare(), servers):
            supervisor.start(program)
    for server in servers:
        supervisor.wait_until(server.name, server.is_ready)
    return variables
