import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_the_benchmark_runs_and_accounts_for_every_event():
    small = ["--events", "2000", "--rounds", "1", "--body-bytes", "400", "--connections", "32"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "benchmarks", *small], cwd=Path(__file__).parents[2], text=True
    )
    assert re.search(r"ratio with each side at its best: \d+\.\d\d", printed)
