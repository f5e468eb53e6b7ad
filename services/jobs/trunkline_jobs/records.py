"""Keeps the table of jobs true. No job waits for the database, and none is forgotten while it is away."""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import suppress

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from trunkline_common.model.kinds.trust import JobStarterSpec, RevocationSpec
from trunkline_common.model.resource import Ref, Scope, Spec
from trunkline_common.service.node import Node
from trunkline_common.store.catalog import Change
from trunkline_common.store.database import UNAVAILABLE
from trunkline_common.store.jobs import jobs

from .job import Job

log = logging.getLogger(__name__)

_LOG_INTERVAL = 1.0
_GATHER = 0.05  # changes that come together share a transaction
_BACKLOG = 2000


class Records:
    def __init__(self, node: Node, living: Iterable[Job]) -> None:
        self._node, self._living = node, living
        self._unsaved: dict[str, Job] = {}
        self._wanted = asyncio.Event()
        self._flushing = asyncio.Lock()

    def save(self, job: Job) -> None:
        self._unsaved[job.id] = job
        if len(self._unsaved) > _BACKLOG:
            log.error("dropping the record of job %s", self._unsaved.pop(next(iter(self._unsaved))).id)
        self._wanted.set()

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), _LOG_INTERVAL)
            await asyncio.sleep(_GATHER)
            self._wanted.clear()
            try:
                await self.flush()
            except UNAVAILABLE as error:
                log.warning("cannot store job records: %s", type(error).__name__)
                await asyncio.sleep(_LOG_INTERVAL)

    async def flush(self) -> None:
        """A job's end and the revocation of its token commit together."""
        async with self._flushing:
            await self._flush()

    async def _flush(self) -> None:
        batch, self._unsaved = self._unsaved | {job.id: job for job in self._living if job.log.unsaved}, {}
        try:
            ended = [job for job in batch.values() if job.ended]
            claimed = [job for job in batch.values() if job.starter_unsaved and not job.ended]
            if ended or claimed:
                async with self._node.catalog.change() as change:
                    await self._write(change.connection, [job for job in batch.values() if job not in ended], ended)
                    for job in claimed:
                        await self._name_starter(change, job)
                    for job in ended:
                        await self._revoke(change, job.recipe.folder.org, job.id, job.token_expires)
                for job in claimed:
                    job.starter_unsaved = False
            elif batch:
                async with self._node.store.write() as connection:
                    await self._write(connection, list(batch.values()), [])
        except BaseException:
            self._unsaved = batch | self._unsaved
            raise

    async def _write(self, connection: AsyncConnection, living: list[Job], ended: list[Job]) -> None:
        # One that has ended since the batch was taken waits for the next, which revokes its token.
        written = [job for job in living if not job.ended] + ended
        for job in written:
            job.log.unsaved = False
        if written:
            insert = self._node.store.insert(jobs)
            values = {column.name: insert.excluded[column.name] for column in jobs.c if not column.primary_key}
            upsert = insert.on_conflict_do_update(index_elements=[jobs.c.id], set_=values)
            await connection.execute(upsert, [job.row() for job in written])

    async def _name_starter(self, change: Change, job: Job) -> None:
        await self._put(change, job.recipe.folder.org, job.id, JobStarterSpec(claims=job.starter))

    async def _revoke(self, change: Change, org: str, job_id: str, until: float) -> None:
        if starter := self._node.catalog.peek(Ref(JobStarterSpec.kind.name, Scope(org), job_id)):
            change.delete(starter.ref)
        await self._put(change, org, job_id, RevocationSpec(until=until))

    async def _put(self, change: Change, org: str, job_id: str, spec: Spec) -> None:
        """A row that cannot be read stays as it is, and already refuses the job's token."""
        catalog, ref = self._node.catalog, Ref(spec.kind.name, Scope(org), job_id)
        if catalog.has(Ref("org", Scope(), org)) and not catalog.unreadable.find(ref):
            await change.put(ref, spec)

    async def look_for_orphans(self) -> None:
        """Have presence report each instance that has open records, should it turn out to be dead."""
        async with self._node.store.read() as connection:
            for instance in await connection.scalars(
                sa.select(jobs.c.instance).where(jobs.c.ended.is_(None)).distinct()
            ):
                self._node.presence.expect(instance)

    async def close_orphans(self, instance: str) -> None:
        theirs = sa.update(jobs).where(jobs.c.instance == instance, jobs.c.ended.is_(None))
        closing = theirs.values(state="ended", ending="lost", ended=time.time())
        async with self._node.catalog.change() as change:
            for row in await change.connection.execute(closing.returning(jobs.c.org, jobs.c.id, jobs.c.token_expires)):
                await self._revoke(change, row.org, row.id, row.token_expires)

    async def expire(self, retention: float) -> None:
        async with self._node.store.write() as connection:
            await connection.execute(sa.delete(jobs).where(jobs.c.ended < time.time() - retention))
