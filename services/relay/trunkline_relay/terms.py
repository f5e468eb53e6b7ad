"""The terms on which a tunnel is admitted."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from trunkline_common.base.errors import Reason, Refusal
from trunkline_common.protocol.caller import Caller

TUNNEL_REFUSED = Reason("tunnel_refused", 400, "A runtime or agent asked for a tunnel in a way that cannot work.")
M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True)
class TunnelTerms:
    group: str
    """The tunnels of a group take each other's calls."""
    check: Callable[[Caller], object]
    """Raises `Failure` unless the caller may have this tunnel. Called at once, and then every second."""
    details: dict[str, Any] = field(default_factory=dict)
    """For the other side's `Welcome`."""
    spread: bool = False
    """Give a sessionless call to the least busy tunnel, instead of keeping each owner with one."""
    roaming: bool = False
    """A session can go on through any tunnel of the group."""
    serves: Callable[[str], bool] = lambda server_uid: False
    """Whether the tunnel may ask to have that server's sessionless callers routed to it."""


def read_params(model: type[M], params: object) -> M:
    try:
        return model.model_validate(params)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        raise Refusal(TUNNEL_REFUSED, f"{'.'.join(map(str, first['loc']))[:200]}: {first['msg']}") from None
