"""The dashboards as Grafana is given them."""

import json

from tests.support.monitoring import DEPLOY

FILES = sorted((DEPLOY / "grafana/dashboards").iterdir())
QUERIES = {
    f"{file.stem}: {panel['title']}: {target['refId']}": target["expr"]
    for file in FILES
    for panel in json.loads(file.read_text())["panels"]
    if panel["type"] != "row"
    for target in panel["targets"]
}
