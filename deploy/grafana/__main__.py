"""Writes the dashboards' JSON: python -m deploy.grafana [FOLDER]"""

import sys
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana import deliverability, pipeline

folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("dashboards")
for name, module in {"pipeline": pipeline, "deliverability": deliverability}.items():
    (folder / f"{name}.json").write_text(JSONEncoder(indent=2).encode(module.DASHBOARD) + "\n")
