"""Starting the peers beside a running stack."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.peers import usual_receiver
from sendtrail.local.ports import choose_ports, is_listening
from sendtrail.local.process import Program

USUAL = "usual receiver"
_ROOT = Path(__file__).parents[2]
_QUIX_GROUP, _QUIX_PREFIX = "quix", "quix.tenant."


def start_usual_receiver(rig):
    """It writes to the stack's own Postgres. Return its port."""
    rig.db.execute(usual_receiver.TABLE)
    port = choose_ports(0).gateway
    environment = os.environ | {
        "DATABASE_URL": rig.settings.database_url.get_secret_value(),
        "RESEND_WEBHOOK_SECRET": rig.secret,
    }
    arguments = [
        *(sys.executable, "-m", "uvicorn", "--factory", f"{usual_receiver.__name__}:create_app"),
        *("--port", str(port), "--workers", "2", "--no-access-log"),
        *("--loop", "uvloop", "--http", "httptools"),
    ]
    rig.supervisor.start(Program(USUAL, arguments, environment, folder=_ROOT))
    log = rig.supervisor.logs / f"{USUAL}.log"
    rig.supervisor.wait_until(USUAL, lambda: log.read_text().count("complete") == 2)
    return port


def count_usual_rows(rig):
    [[stored]] = rig.db.execute("SELECT count(*) FROM usual_events")
    return stored


def start_bare_server(rig, name):
    port = choose_ports(0).gateway
    arguments = [sys.executable, "-m", "benchmarks.peers.bare_server", name, str(port)]
    rig.supervisor.start(Program(name, arguments, os.environ, folder=_ROOT))
    rig.supervisor.wait_until(name, lambda: is_listening(port))
    return port


class QuixRouter:
    def __init__(self, rig, tenants):
        self._rig = rig
        self.topics = [_QUIX_PREFIX + tenant for tenant in tenants]
        rig.cluster.require_topics([rig.topics.output_spec(name) for name in self.topics])

    def drain(self, records):
        """Return the seconds from its first record until it has committed the last."""
        rig, raw = self._rig, self._rig.topics.raw
        task = {
            "kafka": rig.settings.kafka,
            "raw_topic": raw,
            "group": _QUIX_GROUP,
            "prefix": _QUIX_PREFIX,
            "state_dir": str(rig.settings.data_dir / "quix"),
            "records": records,
        }
        ends, log = rig.cluster.state_of(raw).ends, rig.supervisor.logs / "quix.log"
        with (
            log.open("w") as errors,
            subprocess.Popen(
                [f"{sys.prefix}/peers/bin/python", "-m", "benchmarks.peers.quix_router"],
                cwd=_ROOT,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            ) as quix,
        ):
            json.dump(task, quix.stdin)
            quix.stdin.close()
            started = quix.stdout.readline()
            while quix.poll() is None and rig.cluster.group_offsets(_QUIX_GROUP, raw) != ends:
                time.sleep(0.05)
            ended = time.monotonic()
        if quix.returncode:
            raise SystemExit(f"Quix Streams failed:\n{log.read_text()[-2000:]}")
        return ended - float(started)
