"""Who may open which tunnel."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from trunkline_common.base.errors import Reason, Refusal
from trunkline_common.protocol.caller import Caller
from trunkline_common.service.node import Node
from trunkline_runtime.tunnel.frames import VERSION, Hello

from . import kinds

TUNNEL_REFUSED = Reason("tunnel_refused", 400, "A runtime or agent asked for a tunnel in a way that cannot work.")
M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True)
class Admission:
    group: str
    """The tunnels of a group take each other's calls."""
    check: Callable[[Caller], None]
    """Raises `Failure` unless the caller may have this tunnel. Asked at once, and then every second."""
    details: dict[str, Any] = field(default_factory=dict)
    """For the other side's `Welcome`."""
    spread: bool = False
    """Give a sessionless call to the least busy tunnel, instead of keeping each owner with one."""
    roaming: bool = False
    """A session can go on through any tunnel of the group."""
    serves: Callable[[str], bool] = lambda server_uid: False
    """Whether the tunnel may draw that server's sessionless callers to itself."""


def read_params(model: type[M], params: object) -> M:
    try:
        return model.model_validate(params)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        raise Refusal(TUNNEL_REFUSED, f"{'.'.join(map(str, first['loc']))[:200]}: {first['msg']}") from None


@cache
def _kinds() -> frozenset[str]:
    return frozenset(module.name for module in pkgutil.iter_modules(kinds.__path__))


async def admit(node: Node, caller: Caller, hello: Hello) -> Admission:
    if hello.version != VERSION or hello.kind not in _kinds():
        raise Refusal(TUNNEL_REFUSED, "The platform does not know this kind or version of tunnel. Use its release.")
    module = importlib.import_module(f"{kinds.__name__}.{hello.kind}")
    admission: Admission = await module.admit(node, caller, hello)
    admission.check(caller)
    return admission
