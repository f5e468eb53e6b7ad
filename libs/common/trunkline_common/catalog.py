"""Every replica's copy of the resources, so that a warm call asks the database nothing."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from prometheus_client import Gauge
from sqlalchemy.ext.asyncio import AsyncConnection

from .errors import Reason, Refusal
from .keys import Keyring
from .resources.base import Ref, Resource, Spec
from .resources.index import Index
from .store import resources as stored
from .store.database import UNAVAILABLE, Store

log = logging.getLogger(__name__)

STORE_UNAVAILABLE = Reason(
    "store_unavailable", 503, "The database has been unreachable for too long to trust the cache."
)
REVISION = Gauge("trunkline_catalog_revision", "The last change that this replica has seen.")
POLL_INTERVAL = 0.5
_CONTAINERS = ("org", "tenant", "folder")


class Change:
    """Edits that commit together. Other writers wait meanwhile, so the catalog is exact while one is open."""

    def __init__(self, catalog: "Catalog", connection: AsyncConnection, revision: int) -> None:
        self.connection = connection
        """For rows of other tables that must commit with these edits."""
        self.revision = revision
        self.edits: dict[Ref, Resource[Spec] | None] = {}
        self._catalog = catalog

    async def put(self, ref: Ref, spec: Spec) -> Resource[Spec]:
        """Create or replace a resource. Nothing is recorded if it is already so."""
        old = self.edits[ref] if ref in self.edits else self._catalog.find(ref)
        new = await stored.prepare(ref, spec, old, self._catalog.store_keys, self.revision)
        if new is not old:
            self.edits[ref] = new
        return new

    def delete(self, ref: Ref) -> None:
        """Delete a resource and, for an organization, tenant or folder, all that it holds."""
        if found := self._catalog.find(ref):
            self.edits[found.ref] = None
        if ref.kind in _CONTAINERS:
            inside = ref.inside
            self.edits.update({item.ref: None for item in self._catalog if inside.contains(item.ref.scope)})

    def preview(self) -> Index:
        """The tree that these edits would leave."""
        tree = Index(self._catalog)
        tree.update(self.edits.items())
        return tree


class Catalog(Index):
    def __init__(self, store: Store, store_keys: Keyring | None = None, max_age: float = 300.0) -> None:
        super().__init__()
        self.revision = 0
        self.store_keys = store_keys
        self._store = store
        self._max_age = max_age
        self._checked_at = -max_age
        self._refreshing = asyncio.Lock()
        self._reaching: asyncio.Task[None] | None = None
        self._watchers: list[Callable[[], None]] = []

    @property
    def age(self) -> float:
        """Seconds since the database last confirmed this copy."""
        return time.monotonic() - self._checked_at

    @property
    def fresh(self) -> bool:
        return self.age < self._max_age

    def why_not_ready(self) -> str | None:
        return None if self.fresh else "the database is unreachable"

    def require_fresh(self) -> None:
        """Fail closed once revocations and role changes may have gone unseen for too long."""
        if not self.fresh:
            raise Refusal(STORE_UNAVAILABLE, "The database is unreachable, so access cannot be checked.")

    def watch(self, callback: Callable[[], None]) -> None:
        """Have `callback` called after each change. It must not block."""
        self._watchers.append(callback)

    async def refresh(self) -> None:
        asked = time.monotonic()
        async with self._refreshing:
            if self._checked_at > asked:  # a query that began after we asked has answered
                return
            began = time.monotonic()
            async with asyncio.timeout(30), self._store.read() as connection:
                self._apply(await stored.changes_after(connection, self.revision))
            self._checked_at = began

    async def reach(self, revision: int) -> None:
        """Catch up with a revision that another replica has already seen, if the database answers soon."""
        try:
            async with asyncio.timeout(2):
                for _ in range(2):  # callers share a refresh, and the one under way may have begun too early
                    if revision <= self.revision:
                        return
                    if self._reaching is None or self._reaching.done():
                        self._reaching = asyncio.create_task(self._try_refresh())
                    await asyncio.shield(self._reaching)
        except TimeoutError:
            log.warning("the database is slow to deliver revision %d", revision)

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(POLL_INTERVAL)
            await self._try_refresh()

    async def _try_refresh(self) -> None:
        try:
            await self.refresh()
        except UNAVAILABLE as error:
            log.warning("cannot refresh the catalog: %s", error or type(error).__name__)

    @asynccontextmanager
    async def change(self) -> AsyncIterator[Change]:
        """Edit resources. This replica sees the result at once, and every other within `POLL_INTERVAL`."""
        async with self._store.write() as connection:
            revision = await stored.next_revision(connection)
            self._apply((await stored.changes_after(connection, self.revision))._replace(revision=revision - 1))
            change = Change(self, connection, revision)
            yield change
            if change.edits:
                await stored.save(self._store, connection, change.edits, revision)
            else:
                await stored.release_revision(connection)
        if change.edits:
            self._apply(stored.Changes(revision, list(change.edits.items())))

    def _apply(self, changes: stored.Changes) -> None:
        if changes.revision <= self.revision:
            return
        self.update(changes.rows)
        self.revision = changes.revision
        REVISION.set(self.revision)
        for callback in self._watchers:
            try:
                callback()
            except Exception:
                log.exception("a catalog watcher failed")
