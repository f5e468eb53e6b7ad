"""A disabled server takes no call, and those that it has are ended."""

from trunkline_common.base.errors import Reason, Refusal
from trunkline_common.model.kinds.servers import Server

from ..step import Attempt, Stage, Step

SERVER_DISABLED = Reason("server_disabled", 503, "The server is disabled; `trunkline server enable` ends that.")


class Disabled(Step):
    name = "disabled"
    stages = (Stage.GATEWAY, Stage.DISPATCHER, Stage.EXECUTOR)

    def applies_to(self, server: Server) -> bool:
        return server.spec.disabled

    def check(self, attempt: Attempt) -> None:
        raise Refusal(SERVER_DISABLED, f"The server {attempt.server.ref.name} is disabled.", data={"retryAfter": 30})
