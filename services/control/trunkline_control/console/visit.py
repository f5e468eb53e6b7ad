"""One request of a signed-in user: who asks, about which place, and the ways to answer."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast
from urllib.parse import quote, urlencode

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from trunkline_common.model.kinds.places import key_of
from trunkline_common.model.kinds.servers import Server
from trunkline_common.model.resource import Ref, Resource, S, Scope, kinds
from trunkline_common.protocol.caller import Caller
from trunkline_common.service.node import Node
from trunkline_common.web.pages import Pages
from trunkline_policy import access

from .. import operations, permissions
from .settings import ConsoleSettings

# An address carries only the key, so that nobody can make a link that puts words of their own on a page.
_DONE = {
    "saved": "Saved.",
    "created": "Created.",
    "deleted": "Deleted.",
    "revoked": "Revoked.",
    "approved": "Approved.",
    "enabled": "The server takes calls again.",
    "published": "Published.",
    "stopping": "The job is being stopped.",
}


@dataclass
class Visit:
    request: Request
    node: Node
    caller: Caller
    pages: Pages
    settings: ConsoleSettings
    form: FormData = field(default_factory=FormData)

    @property
    def posted(self) -> bool:
        return self.request.method == "POST"

    @property
    def org(self) -> Scope:
        return Scope(self.caller.org)

    @cached_property
    def scope(self) -> Scope:
        """The place that the address names. Raises `Failure` for a folder in which the user has no role."""
        params = self.request.path_params
        if "folder" in params:
            return operations.find_folder(self.node, self.caller, self.caller.org, params["tenant"], params["folder"])
        return Scope(self.caller.org, params.get("tenant", ""))

    @property
    def name(self) -> str:
        """The name in the address; empty on a page that creates something."""
        return str(self.request.path_params.get("name", ""))

    def asked(self, key: str, default: str = "") -> str:
        return self.request.query_params.get(key, default)

    def entered(self, key: str) -> str:
        return str(self.form.get(key, "")).strip()

    @property
    def is_admin(self) -> bool:
        return access.is_admin(self.caller, self.caller.org)

    def may(self, permission: str, scope: Scope | None = None) -> bool:
        return access.may_manage(self.node.catalog, self.caller, scope or self.scope, permission)

    def may_somewhere(self, permission: str) -> bool:
        return self.is_admin or any(self.may(permission, folder) for folder in self.folders)

    def roles(self, folder: Scope) -> list[str]:
        return sorted(access.roles_of(self.node.catalog, self.caller, folder))

    def require(self, permission: str | None) -> None:
        """With no permission, only administrators pass."""
        access.require_manage(self.node.catalog, self.caller, self.scope, permission)

    def allowed(self, ref: Ref, verb: permissions.Verb) -> bool:
        return permissions.allowed(self.node.catalog, self.caller, ref, verb)

    @cached_property
    def folders(self) -> list[Scope]:
        return [folder.ref.inside for folder in operations.visible_folders(self.node, self.caller, self.caller.org)]

    def resource(self, spec: type[S]) -> Resource[S]:
        """The resource that the address names."""
        ref = Ref(spec.kind.name, self.scope, self.name)
        return cast("Resource[S]", operations.get_resource(self.node, self.caller, ref))

    def resources(self, spec: type[S], scope: Scope | None = None, below: bool = False) -> list[Resource[S]]:
        found = operations.list_resources(self.node, self.caller, spec.kind, scope or self.scope, below)
        return [cast("Resource[S]", item) for item in found if isinstance(item.spec, spec)]

    def viewable(self, spec: type[S], scope: Scope | None = None) -> list[Resource[S]]:
        """Like `resources`, but with no permission it is empty."""
        return [item for item in self.node.catalog.all(spec, scope or self.scope) if self.allowed(item.ref, "View")]

    @property
    def home(self) -> str:
        return f"/console/{self.caller.org}"

    def place(self, scope: Scope | None = None) -> str:
        scope = scope or self.scope
        tenant = f"/tenants/{quote(scope.tenant, safe='')}" if scope.tenant else ""
        return self.home + tenant + (f"/folders/{key_of(self.node.catalog, scope)}" if scope.folder else "")

    def link(self, ref: Ref) -> str:
        return f"{self.place(ref.scope)}/{kinds()[ref.kind].key}/{quote(ref.name, safe='@')}"

    def url_of(self, server: Server) -> str:
        return operations.server_url(self.node, server)

    def audit_link(self, scope: Scope, **filters: str) -> str:
        return f"{self.home}/audit?" + urlencode({"tenant": scope.tenant, "folder": scope.folder, **filters})

    def render(self, template: str, status: int = 200, /, **context: Any) -> Response:
        done = "" if self.posted else _DONE.get(self.asked("done"), "")
        return self.pages.render(self.request, template, status, visit=self, done=done, **context)

    def redirect(self, path: str, done: str = "") -> Response:
        return RedirectResponse(f"{path}?done={done}" if done else path, 303)
