"""The URL and headers that are saved with a remote server, ready to be sent."""

from typing import NamedTuple

from trunkline_common.base.keys import Keyring
from trunkline_common.model.assets import resolve_headers, resolve_url, uses_mounted
from trunkline_common.model.kinds.remote import RemoteServer
from trunkline_common.model.resource import Resource
from trunkline_common.model.secrets import reveal
from trunkline_common.protocol.redaction import Redactor
from trunkline_common.store.catalog import Catalog


class ResolvedTarget(NamedTuple):
    url: str
    headers: dict[str, str]
    redactor: Redactor
    """Masks the values of both, should the server repeat them."""


class SavedTarget:
    """Fills in the assets again after each catalog change, and at each use if one is a mounted file."""

    def __init__(self, catalog: Catalog, keys: Keyring, server: Resource[RemoteServer]) -> None:
        self._catalog, self._keys, self._folder = catalog, keys, server.ref.scope
        self._spec = reveal(server, keys)
        self._generation = -1
        self._resolved: ResolvedTarget | None = None

    def current(self) -> ResolvedTarget:
        catalog, spec = self._catalog, self._spec
        if self._resolved is None or self._generation != catalog.generation:
            url, in_url = resolve_url(spec.url, self._folder, catalog, self._keys)
            headers, in_headers = resolve_headers(spec.headers, self._folder, catalog, self._keys)
            self._resolved = ResolvedTarget(url, headers, Redactor(in_url | in_headers))
            mounted = uses_mounted([spec.url, *spec.headers.values()], self._folder, catalog)
            self._generation = -1 if mounted else catalog.generation
        return self._resolved
