"""The auth service: OAuth, sign-in and signing keys."""

import importlib
import pkgutil

from starlette.applications import Starlette

from trunkline_common.service.node import Node, Service

from . import routes, sweeping
from .context import Auth
from .settings import AuthSettings


class AuthService(Service):
    def __init__(self, node: Node) -> None:
        self._auth = auth = Auth(node, AuthSettings.load())
        modules = (
            importlib.import_module(f"{routes.__name__}.{m.name}") for m in pkgutil.iter_modules(routes.__path__)
        )
        self.app = app = Starlette(routes=[auth.pages.static, *(route for m in modules for route in m.routes(auth))])
        app.router.redirect_slashes = False

    async def start(self) -> None:
        await self._auth.signer.start()
        self._auth.node.tasks.every(sweeping.INTERVAL, lambda: sweeping.sweep(self._auth.catalog))


def build(node: Node) -> Service:
    return AuthService(node)
