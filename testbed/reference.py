"""`python -m testbed.reference`: writes the manual's reference page from the code's own declarations."""

import importlib
import pkgutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import get_args

from prometheus_client import REGISTRY
from prometheus_client.metrics import MetricWrapperBase
from pydantic.fields import FieldInfo

from trunkline_common.base.errors import Reason
from trunkline_common.base.settings import PREFIX, EnvSettings
from trunkline_common.base.units import Seconds, Size, format_duration, format_size
from trunkline_gateway.statuses import KEEP_THEIR_STATUS

from .cluster import SERVICES

PAGE = Path(__file__).parents[1] / "docs/reference.md"
_TEMPLATE = """\
# Reference

Generated from the code by `python -m testbed.reference`. The keys of a [manifest](manifest.md) and the
[commands](cli.md) have their own pages, and a running Trunkline serves its API's description at `/api/v1/openapi.json`.

## Settings

Each is an environment variable. `NAME_FILE` reads the value of `NAME` from a file. Lists are comma-separated, durations
are written like `90s` or `1h30m`, and sizes like `32MiB`. A missing or malformed setting stops a service at start with
its name. `trunkline up` needs none: it makes its own keys and database. The standard `OTEL_*` variables set up tracing.
{settings}
## Errors

An error of Trunkline's own is a JSON-RPC error with three fields in `data`:

| Field | Meaning |
|---|---|
| `reason` | One of the names below. They are stable; the message is not |
| `outcome` | `not_started`: the server never got the call, so repeating it is safe. `unknown`: it may have run |
| `traceId` | Finds the call in the logs, the audit trail and the trace viewer |

An error whose status is 429 or 503 also has `data.retryAfter`: the seconds to wait, as in the `Retry-After` header.

Some clients of the revisions before 2026-07-28 close their session at any HTTP error. So the error of a message that
such a client posts is sent with HTTP 200, unless its reason is marked **always** below. That holds for `initialize`,
notifications and batches too. The status is sent as listed to a 2026-07-28 client, for a GET or a DELETE, when the body
could not be read, and by the management API. A response that has already begun as a stream has 200 in every revision.

A server's own JSON-RPC error is sent with 200 in the same way. Only its 404 for a lost session and its 400 for a
malformed request keep their status.

{reasons}
## Metrics

Each service serves `/healthz`, `/readyz` and `/metrics` on its admin port.

{metrics}"""


def _table(columns: str, rows: Iterable[Iterable[object]]) -> str:
    lines = ["| " + " | ".join(str(cell).replace("|", r"\|") for cell in row) + " |\n" for row in rows]
    return f"| {columns} |\n|{'---|' * (columns.count('|') + 1)}\n{''.join(lines)}"


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if value is None or value in ("", [], {}):
        return ""
    if get_args(Seconds)[-1] in field.metadata:
        value = format_duration(value)
    elif get_args(Size)[-1] in field.metadata:
        value = format_size(value).replace(" ", "")
    elif isinstance(value, bool):
        value = str(value).lower()
    return f"`{','.join(value) if isinstance(value, list) else value}`"


def _descendants(base: type[EnvSettings]) -> Iterator[type[EnvSettings]]:
    for model in base.__subclasses__():
        yield model
        yield from _descendants(model)


def _settings() -> str:
    groups: dict[str, dict[str, FieldInfo]] = {name: {} for name in ("common", *sorted(SERVICES))}
    for model in _descendants(EnvSettings):
        group = groups.get(model.__module__.partition(".")[0].removeprefix("trunkline_"), groups["common"])
        group |= {name: field for name, field in model.model_fields.items() if name in model.__annotations__}
    return "".join(
        f"\n### {'Shared' if name == 'common' else f'The {name} service'}\n\n"
        + _table(
            "Variable | Default | Meaning",
            ((f"`{PREFIX}{key.upper()}`", _default(field), field.description) for key, field in sorted(fields.items())),
        )
        for name, fields in groups.items()
        if fields
    )


def _metrics() -> Iterator[tuple[str, str, str, str]]:
    for name, metric in sorted(REGISTRY._names_to_collectors.items()):
        if isinstance(metric, MetricWrapperBase) and name == metric._name:
            labels = ", ".join(f"`{label}`" for label in metric._labelnames)
            yield f"`{name}{'_total' * (metric._type == 'counter')}`", str(metric._type), labels, metric._documentation


def render() -> str:
    for name in ("common", "runtime", "cli", *SERVICES):
        package = importlib.import_module(f"trunkline_{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.endswith("__main__") and ".migrations." not in module.name:
                importlib.import_module(module.name)
    reasons = (
        (f"`{name}`", f"{reason.status}{' **always**' * (name in KEEP_THEIR_STATUS)}", reason.code, reason.meaning)
        for name, reason in sorted(Reason.all.items())
    )
    return _TEMPLATE.format(
        settings=_settings(),
        reasons=_table("Reason | HTTP | Code | Meaning", reasons),
        metrics=_table("Name | Type | Labels | Meaning", _metrics()),
    )


if __name__ == "__main__":
    PAGE.write_text(render())
