"""The chart's objects, without a cluster."""

import functools

import yaml

from testbed.installation import CHART
from testbed.kubernetes import helm

EXAMPLES = sorted(path.name.removesuffix("-values.yaml") for path in CHART.glob("ci/*-values.yaml"))


def template(example, *options):
    return helm("template", "example", CHART, "-n", "mcp", "-f", CHART / f"ci/{example}-values.yaml", *options)


@functools.cache
def rendered(example, *options):
    done = template(example, *options)
    assert done.returncode == 0, done.stderr
    return [found for found in yaml.safe_load_all(done.stdout) if found]


def by_component(objects, *kinds):
    return {o["metadata"]["labels"]["app.kubernetes.io/component"]: o for o in objects if o["kind"] in kinds}


def pod_specs(objects):
    holders = by_component(objects, "Deployment", "Job", "Pod")
    return {role: found["spec"].get("template", found)["spec"] for role, found in holders.items()}


def variables(pod):
    return {entry["name"]: entry.get("value", entry.get("valueFrom")) for entry in pod["containers"][0]["env"]}
