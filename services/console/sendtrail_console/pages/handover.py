"""The page that hands a tenant's Kafka settings over, as files, with a command for each client."""

import json
import shlex

from sendtrail.domain.tenants.client_files import java_properties_file, properties_file
from sendtrail.infra.encoding import to_json
from sendtrail.operations.tenants import TenantHandover
from sendtrail_console.context import Page

_PYTHON = """\
python3 - <<'EOF'
import json
import sendtrail

with open({file}) as file:
    handover = json.load(file)

def handle(event):
    print(event.event_id, event.type, event.recipients, flush=True)

sendtrail.subscribe(handle, topic=handover["topic"], kafka=handover["kafka"], on_failure="stop")
EOF"""
# The wheel of confluent-kafka holds a recent librdkafka.
_NEWER_LIBRARY = """\
python3 -m pip install --quiet --upgrade --no-deps --target librdkafka confluent-kafka
LD_PRELOAD=$(ls librdkafka/confluent_kafka.libs/librdkafka*) {kcat}"""


def handover_page(handover: TenantHandover) -> Page:
    if not (kafka := handover.kafka):
        return Page("handover.html", {"handover": handover, "files": None})
    # An old tenant's name may be any text, but its topic's is always fit for a file.
    stem, topic = handover.topic.rpartition(".tenant.")[2], handover.topic
    names = {kind: f"{stem}.{kind}" for kind in ("properties", "json", "java.properties")}
    contents = {
        "properties": properties_file(f"The topic is {topic}, in {handover.format}.", kafka),
        "json": json.dumps(json.loads(to_json(handover)), indent=2),
        "java.properties": java_properties_file(kafka),
    }
    is_binary = handover.format != "json"
    kcat = ["kcat", "-F", f"./{names['properties']}", "-C", "-u", "-t", topic]
    kcat += ["-f", r"%h\n"] if is_binary else []
    java = ["kafka-console-consumer.sh", "--bootstrap-server", kafka["bootstrap.servers"]]
    java += ["--topic", topic, "--command-config", f"./{names['java.properties']}"]
    for option in ("print.headers=true", "print.value=false") if is_binary else ():
        java += ["--formatter-property", option]
    commands = {
        "kcat": shlex.join(kcat),
        "old_kcat": _NEWER_LIBRARY.format(kcat=shlex.join(kcat)),
        "python": _PYTHON.format(file=json.dumps(names["json"])),
        "java": shlex.join(java),
    }
    values = {"handover": handover, "names": names, "files": contents, "commands": commands}
    return Page("handover.html", values | {"is_binary": is_binary})
