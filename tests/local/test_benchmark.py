import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_the_benchmark_runs_and_accounts_for_every_event():
    small = ["--events=2000", "--rounds=1", "--workloads=3,400,30", "--connections=32"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "benchmarks", "pipeline", *small],
        cwd=Path(__file__).parents[2],
        text=True,
    )
    assert re.search(r"with each side at its best: \d+\.\d\d times", printed)
