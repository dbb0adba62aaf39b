"""Asking a local service's operations port."""

import urllib.request
from http.client import HTTPException

from prometheus_client.parser import text_string_to_metric_families

# No proxy from the environment: these addresses are on loopback.
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def is_ready(metrics_url: str) -> bool:
    return answers(metrics_url.removesuffix("/metrics") + "/readyz")


def answers(url: str) -> bool:
    return _get(url) is not None


def metric_total(metrics_url: str, name: str, **labels: str) -> float:
    """Add up a metric's series that have these labels. A service that is away has none."""
    return sum(
        sample.value
        for family in text_string_to_metric_families(_get(metrics_url) or "")
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )


def _get(url: str) -> str | None:
    try:
        with _OPENER.open(url, timeout=3) as response:
            return str(response.read().decode())
    except OSError, HTTPException:
        return None
