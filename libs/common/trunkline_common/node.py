"""What a service is given, and what it owes. Each service package has a `service.py` with `build(node)`."""

import asyncio
import contextvars
import logging
import secrets
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from starlette.types import ASGIApp

from . import clock
from .audit import AuditLog
from .bus.base import Bus
from .catalog import Catalog
from .egress import Egress
from .loops import Loops
from .presence import Presence
from .settings import Settings
from .store.database import Store
from .telemetry.tracing import Tracer
from .tokens import Verifier

log = logging.getLogger(__name__)


@dataclass
class Shared:
    """One of each for the process, however many services it runs."""

    settings: Settings
    store: Store
    bus: Bus
    standalone: bool = False
    """True under `trunkline up`."""
    loops: Loops = field(default_factory=Loops)
    catalog: Catalog = field(init=False)
    verifier: Verifier = field(init=False)
    egress: Egress = field(init=False)

    def __post_init__(self) -> None:
        self.catalog = Catalog(self.store, self.settings.store_keys, self.settings.catalog_max_age)
        self.verifier = Verifier(self.catalog, self.settings.public_url)
        self.egress = Egress(self.settings.egress_allow)

    def fault(self) -> str | None:
        """Why this process cannot carry calls, though it may still hear its peers."""
        return clock.fault() or self.bus.fault() or (None if self.catalog.fresh else self.catalog.why_not_ready())


class Node:
    """One instance of one service. It has a new id at each start."""

    def __init__(self, name: str, shared: Shared, url: str = "") -> None:
        self.name = name
        self.id = f"{name}-{secrets.token_hex(6)}"
        self.standalone = shared.standalone
        self.settings = shared.settings
        self.store = shared.store
        self.catalog = shared.catalog
        self.bus = shared.bus
        self.verifier = shared.verifier
        self.egress = shared.egress
        self.audit = AuditLog(shared.bus, name)
        self.tracer = Tracer(name, self.id)
        self.presence = Presence(shared.bus, name, self.id, url, shared.fault)
        self._loops = shared.loops
        self._tasks: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Run in the background until done, or until the service has stopped. A failure is logged."""
        task = asyncio.create_task(work, context=contextvars.Context())
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def run_forever(self, name: str, loop: Coroutine[Any, Any, Any]) -> None:
        """Run a loop until the service has stopped. If it returns or raises, the process exits with status 1."""
        self._loops.watch(name, self.spawn(loop))

    def every(self, seconds: float, work: Callable[[], Awaitable[object]]) -> None:
        """Repeat a chore with a pause before each round. A round that fails does not end it."""

        async def repeat() -> None:
            while True:
                await asyncio.sleep(seconds)
                try:
                    await work()
                except Exception:
                    log.exception("a periodic task failed")

        self.run_forever("periodic", repeat())

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            log.error("a background task failed", exc_info=task.exception())

    async def close(self) -> None:
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.to_thread(self.tracer.close)


class Service:
    """`build` may raise `SettingsError`. By `start` the catalog is loaded and the bus is connected."""

    app: ASGIApp | None = None
    """Serves the service's public paths, prefix included. It gets no lifespan events."""

    async def start(self) -> None:
        """Become ready. The instance is announced to its peers afterwards."""

    async def drain(self) -> None:
        """Finish what is in hand; peers already send nothing new. Cancelled after `TRUNKLINE_DRAIN_TIMEOUT`."""

    async def stop(self) -> None:
        """End whatever is left, quickly."""
