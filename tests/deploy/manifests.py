"""deploy/kubernetes/, put together as Kustomize does it, for the few features that it uses."""

import re

import yaml
from dotenv import dotenv_values

from tests.deploy import image
from tests.deploy.host import Container
from tests.support.monitoring import DEPLOY

FOLDER = DEPLOY / "kubernetes"
KUSTOMIZATION = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())
_MERGED_BY_NAME = ("containers", "ports")


def _merge(old, new, key=None):
    if isinstance(old, dict):
        return old | {name: _merge(old.get(name), value, name) for name, value in new.items()}
    if isinstance(old, list):
        assert key in _MERGED_BY_NAME, f"how Kustomize merges {key} is not known here"
        old, new = ({item["name"]: item for item in items} for items in (old, new))
        return list(_merge(old, new).values())
    return new


def _patched(resource):
    identity = {"kind": resource["kind"], "name": resource["metadata"]["name"]}
    for patch in KUSTOMIZATION["patches"]:
        if all(re.fullmatch(pattern, identity[key]) for key, pattern in patch["target"].items()):
            spec = yaml.safe_load((FOLDER / patch["path"]).read_text())["spec"]
            resource = _merge(resource, {"spec": spec})
    return resource


RESOURCES = [
    _patched(resource)
    for file in KUSTOMIZATION["resources"]
    for resource in yaml.safe_load_all((FOLDER / file).read_text())
]


def specs(kind):
    return {
        resource["metadata"]["name"].removeprefix("sendtrail-"): resource["spec"]
        for resource in RESOURCES
        if resource["kind"] == kind
    }


PODS = {name: spec["template"] for name, spec in (specs("Deployment") | specs("Job")).items()}
CONTAINERS = {name: pod["spec"]["containers"][0] for name, pod in PODS.items()}


def port_of(name, port_name):
    return {port["name"]: port["containerPort"] for port in CONTAINERS[name]["ports"]}[port_name]


def container(name, secrets, settings):
    """`secrets` are the Secrets by name, and `settings` are added to settings.env."""
    [generator] = KUSTOMIZATION["configMapGenerator"]
    [file] = generator["envs"]
    sources = {
        "configMapRef": {generator["name"]: dotenv_values(FOLDER / file) | settings},
        "secretRef": secrets,
    }
    spec, environment = CONTAINERS[name], dict(image.SETTINGS)
    for source in spec["envFrom"]:
        [(kind, reference)] = source.items()
        environment |= sources[kind][reference["name"]]
    for variable in spec["env"]:
        reference = variable["valueFrom"]["secretKeyRef"]
        secret = secrets[reference["name"]]
        if reference["key"] in secret or not reference.get("optional"):
            environment[variable["name"]] = secret[reference["key"]]
    return Container(name, [*image.ENTRYPOINT, *spec["args"]], environment)
