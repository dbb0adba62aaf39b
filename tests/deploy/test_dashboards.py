"""test_compose_running.py runs the queries."""

import re
import subprocess
import sys

from tests.deploy.dashboards import FILES, QUERIES
from tests.support.monitoring import DEPLOY


def test_the_files_are_what_grafanas_builders_make(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "deploy.grafana", tmp_path], cwd=DEPLOY.parent, check=True
    )
    made, kept = ({f.name: f.read_text() for f in files} for files in (tmp_path.iterdir(), FILES))
    assert made == kept, "run `python -m deploy.grafana`"


def test_gauges_are_read_with_max_and_counters_with_a_rate():
    for panel, query in QUERIES.items():
        for before, metric in re.findall(r"(\w+)(?: by \([^)]*\) )?\((sendtrail_\w+)", query):
            is_counter = metric.endswith(("_total", "_bucket"))
            assert before in (("rate", "increase") if is_counter else ("max",)), panel
        assert not re.search(r"(?<!\()sendtrail_|vector\(", query), panel
