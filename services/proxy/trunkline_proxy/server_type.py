"""What a type of server owes the proxy service."""

from typing import Any

from trunkline_common.model.resource import Resource
from trunkline_common.protocol.endpoint import Endpoint
from trunkline_runtime.bridge.endpoint import Era


class ServerType:
    """The module or package here that is named after a server's `type` has a `build(node)` that returns one.

    It is imported and built at the first call to a server of that type, so unused types cost nothing.
    """

    era: Era | None = None
    """The only era that its endpoints speak, if there is one. Clients of the other are bridged."""
    bridged = True
    """False if its endpoints serve both eras themselves."""

    def open(self, server: Resource[Any]) -> Endpoint:
        """Asked once for each revision of a server. It may raise `Failure`."""
        raise NotImplementedError

    def front(self, server: Resource[Any], bridged: Endpoint) -> Endpoint:
        """A chance to see requests as the client sent them, before any bridge."""
        return bridged

    async def close(self) -> None:
        """The service is stopping, and its calls have ended."""
