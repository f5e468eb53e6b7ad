"""What can be said of a spec only by reading its OpenAPI or Arazzo document."""

from collections.abc import Iterator
from typing import Any

from trunkline_common.base.keys import Keyring
from trunkline_common.model import secrets
from trunkline_common.model.kinds.connectors import ConnectorSpec
from trunkline_common.model.resource import Problem, Ref, Resource, Spec, Tree


def all_problems(spec: Spec, ref: Ref, tree: Tree) -> Iterator[Problem]:
    return spec.problems(ref, tree)


def api_servers(spec: ConnectorSpec) -> frozenset[str]:
    return spec.servers()


def exported(resource: Resource[Spec], keys: Keyring) -> dict[str, Any]:
    return secrets.display(resource, keys, export=True)
