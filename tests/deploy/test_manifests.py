import kubernetes_validate
import pytest

from sendtrail.domain.health.services import SERVICES
from sendtrail_gateway.deadlines import DRAIN_SECONDS
from tests.deploy.manifests import CONTAINERS, PODS, RESOURCES, specs


def selected_by(labels):
    return [
        name for name, pod in PODS.items() if labels.items() <= pod["metadata"]["labels"].items()
    ]


@pytest.mark.parametrize("version", ["1.30", "1.37"])
def test_every_resource_fits_the_schema(version):
    for resource in RESOURCES:
        assert kubernetes_validate.validate(resource, version, strict=True) == version


def test_each_selector_finds_its_own_pods_alone():
    assert specs("Deployment").keys() == set(SERVICES)
    for kind in ("Deployment", "PodDisruptionBudget"):
        for name, spec in specs(kind).items():
            assert selected_by(spec["selector"]["matchLabels"]) == [name]
    for name, spec in specs("Service").items():
        assert selected_by(spec["selector"]) == ["console" if name == "portal" else name]


def test_what_has_several_replicas_has_a_budget():
    several = {name for name, spec in specs("Deployment").items() if spec["replicas"] > 1}
    assert specs("PodDisruptionBudget").keys() == several


@pytest.mark.parametrize("name", PODS)
def test_a_pod_is_restricted_and_limited_and_gets_no_service_links(name):
    pod, container = PODS[name]["spec"], CONTAINERS[name]
    assert pod["enableServiceLinks"] is False
    assert pod["securityContext"]["runAsNonRoot"] is True
    assert pod["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
    assert container["securityContext"]["allowPrivilegeEscalation"] is False
    assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    assert all("emptyDir" in volume for volume in pod["volumes"])
    for amounts in ("requests", "limits"):
        assert container["resources"][amounts].keys() == {"cpu", "memory"}


def test_the_gateway_gets_time_to_drain():
    _, pause = CONTAINERS["gateway"]["lifecycle"]["preStop"]["exec"]["command"]
    grace = PODS["gateway"]["spec"]["terminationGracePeriodSeconds"]
    assert grace > int(pause) + DRAIN_SECONDS + 2
