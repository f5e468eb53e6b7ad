"""The faults. Each breaks one thing, mends it, and returns once the cluster is whole again."""

import asyncio
import random
import signal
import time
from dataclasses import dataclass

from aiokafka import AIOKafkaClient

from testbed.cluster import Cluster
from testbed.kafka import Broker, Kafka
from testbed.postgres import Postgres
from testbed.replica import Replica
from testbed.wait import eventually

from .balancer import Balancer
from .load import Caller

_FROZEN = 8.0  # past the 5 s after which peers take it for dead
_FLOOD = 1500  # past the 1,000 calls that a caller may have in flight on a gateway


@dataclass
class Faults:
    cluster: Cluster
    kafka: Kafka
    postgres: Postgres
    gateways: Balancer
    stranger: Caller
    """Stalls and floods. Its own calls may be refused; nobody else's may."""
    chance: random.Random
    downtime: float
    mended_at: float = 0.0
    """When the last killed replica was started again."""

    def _victim(self, service: str) -> Replica:
        return self.chance.choice(self.cluster.replicas_of(service))

    async def _whole(self) -> None:
        for replica in self.cluster.replicas:
            await asyncio.to_thread(replica.wait_ready)
        await eventually(lambda: all(self.gateways.ready.values()), "the gateways to be ready")

    async def kill(self, service: str) -> None:
        victim = self._victim(service)
        victim.kill(descendants=False)
        await asyncio.sleep(self.downtime)
        self.mended_at = time.monotonic()
        victim.start()
        await self._whole()

    async def freeze(self, service: str) -> None:
        with self._victim(service).paused():
            await asyncio.sleep(_FROZEN)
        await self._whole()

    async def roll(self, service: str) -> None:
        for replica in self.cluster.replicas_of(service):
            replica.signal(signal.SIGTERM)
            if status := await asyncio.to_thread(replica.wait, 120):
                raise RuntimeError(f"{service} ended with status {status} at SIGTERM:\n{replica.log[-3000:]}")
            replica.start()
            await self._whole()
            await asyncio.sleep(1)

    async def _revive(self, *brokers: Broker) -> None:
        for broker in [broker.start() for broker in brokers]:
            await asyncio.to_thread(broker.wait_ready)
        await self._whole()

    async def restart_kafka(self) -> None:
        for broker in self.kafka.brokers:
            broker.kill()
        await eventually(lambda: not any(self.gateways.ready.values()), "readiness to fail while Kafka is down")
        await asyncio.sleep(1)
        await self._revive(*self.kafka.brokers)

    async def kill_leader(self) -> None:
        """Of the presence topic, which every instance depends on. It leads a third of the other partitions too."""
        client = AIOKafkaClient(bootstrap_servers=self.kafka.bootstrap)
        await client.bootstrap()
        metadata = await client.fetch_all_metadata()
        await client.close()
        [leader] = [
            broker
            for broker in self.kafka.brokers
            if any(led.topic.endswith(".presence") for led in metadata.partitions_for_broker(broker.id) or ())
        ]
        leader.kill()
        await asyncio.sleep(2 * self.downtime)  # Kafka itself takes 9 s to notice
        self.mended_at = time.monotonic()
        await self._revive(leader)

    async def restart_postgres(self) -> None:
        await asyncio.to_thread(self.postgres.stop)
        await asyncio.sleep(self.downtime / 2)
        await asyncio.to_thread(self.postgres.start)
        await self._whole()

    async def stall_reader(self) -> None:
        """It asks for 100 MiB of progress, and reads none of it for a while."""
        resume = asyncio.Event()
        asyncio.get_running_loop().call_later(self.downtime / 2, resume.set)
        await self.stranger.call(resume, pages=1600)

    async def flood(self) -> None:
        count = _FLOOD * len(self.gateways.ready)
        await asyncio.gather(*(self.stranger.call(seconds=self.downtime / 2) for _ in range(count)))
