"""Checks of the topics, and of the services by their heartbeats."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import KafkaError

from trunkline_common.bus import records
from trunkline_common.bus.acls import USES
from trunkline_common.bus.topics import TOPICS, connection, prefixed, topic_config
from trunkline_common.events import Heartbeat
from trunkline_common.keys import BrokenSeal, Keyring
from trunkline_common.presence import INTERVAL
from trunkline_common.settings import KafkaSettings

from . import MAX_SKEW, PATIENCE, Finding

_LISTEN = 6 * INTERVAL
_EXECUTORS = {"proxy": "Remote", "jobs": "Command and coded", "relay": "Self-hosted and relayed"}


@dataclass
class Heard:
    last: dict[str, Heartbeat] = field(default_factory=dict)
    lag: dict[str, float] = field(default_factory=dict)
    """For each instance, the least time from `sent` to arrival. Transit only adds to it, so this is its clock's lag."""
    unopened: int = 0
    other_first_key: bool = False


async def examine(settings: KafkaSettings, keys: Keyring) -> AsyncIterator[Finding]:
    admin = AIOKafkaAdminClient(**connection(settings), request_timeout_ms=int(PATIENCE * 1000))
    try:
        await asyncio.wait_for(admin.start(), PATIENCE)
        visible = {topic["topic"]: topic["partitions"] for topic in await admin.describe_topics()}
        names = {name: prefixed(settings, name) for name in TOPICS}
        if missing := [topic for topic in names.values() if topic not in visible]:
            fix = "Run `trunkline migrate`, and grant the ACLs of `trunkline kafka plan`."
            yield Finding("topics", "FAIL", f"Missing, or hidden from this user: {', '.join(missing)}.", fix)
        else:
            configs = await _configs(admin, list(names.values()))
            faults = [
                fault for name, topic in names.items() for fault in _faults(name, topic, visible[topic], configs[topic])
            ]
            for finding in faults or [Finding("topics", "ok", f"All {len(names)} are there, and in sync.")]:
                yield finding
        if names["presence"] in visible:
            for finding in judge(await _listen(settings, keys)):
                yield finding
    except (KafkaError, OSError) as error:
        fix = "Check that the brokers are up, and the TRUNKLINE_KAFKA_ settings: address, protocol, CA, user, password."
        yield Finding("kafka", "FAIL", str(error) or "It does not answer.", fix)
    finally:
        await admin.close()


async def _configs(admin: AIOKafkaAdminClient, topics: list[str]) -> dict[str, dict[str, str]]:
    """A topic whose configuration this user may not see has an empty one."""
    responses = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic) for topic in topics])
    return {
        name: {entry[0]: entry[1] for entry in entries}
        for response in responses
        for _, _, _, name, entries in response.resources
    }


def _faults(name: str, topic: str, partitions: list[dict[str, list[int]]], config: dict[str, str]) -> Iterator[Finding]:
    wanted = topic_config(TOPICS[name], 1)
    in_sync = min(len(partition["isr"]) for partition in partitions)
    if in_sync < int(config.get("min.insync.replicas", 1)):
        yield Finding("topics", "FAIL", f"{topic} has too few replicas in sync to be written.", "Bring brokers back.")
    elif any(len(partition["isr"]) < len(partition["replicas"]) for partition in partitions):
        yield Finding("topics", "warn", f"{topic} has replicas that are out of sync.", "Bring brokers back.")
    if not config:
        yield Finding("topics", "skip", f"This user may not see the configuration of {topic}.")
        return
    if int(config["max.message.bytes"]) < int(wanted["max.message.bytes"]):
        fix = f"Set its max.message.bytes to {wanted['max.message.bytes']}."
        yield Finding("topics", "FAIL", f"{topic} takes only {config['max.message.bytes']} bytes a record.", fix)
    if "compact" in config["cleanup.policy"]:
        yield Finding("topics", "FAIL", f"{topic} is compacted.", "Set its cleanup.policy to delete.")
    if 0 <= int(config["retention.ms"]) < int(wanted["retention.ms"]):
        fix = f"Set its retention.ms to {wanted['retention.ms']}."
        yield Finding("topics", "warn", f"{topic} keeps records for only {config['retention.ms']} ms.", fix)


async def _listen(settings: KafkaSettings, keys: Keyring) -> Heard:
    heard, partition = Heard(), TopicPartition(prefixed(settings, "presence"), 0)
    consumer = AIOKafkaConsumer(**connection(settings), auto_offset_reset="latest", fetch_max_wait_ms=100)
    try:
        async with asyncio.timeout(PATIENCE):
            await consumer.start()
            consumer.assign([partition])
            await consumer.position(partition)
        until = time.monotonic() + _LISTEN
        while time.monotonic() < until:
            for record in (await consumer.getmany(timeout_ms=100)).get(partition, ()):
                try:
                    beats = [
                        e for e in records.events(record.value, keys, record.topic, "*") if isinstance(e, Heartbeat)
                    ]
                except BrokenSeal:
                    heard.unopened += 1
                    continue
                heard.other_first_key |= not keys.is_current(record.value.removeprefix(records.VERSION))
                for beat in beats:
                    lag = time.time() - beat.sent
                    heard.last[beat.instance] = beat
                    heard.lag[beat.instance] = min(lag, heard.lag.get(beat.instance, lag))
    finally:
        await consumer.stop()
    return heard


def judge(heard: Heard) -> Iterator[Finding]:
    if heard.unopened:
        fix = "Give every service, and this command, the same TRUNKLINE_BUS_KEYS."
        yield Finding("bus keys", "FAIL", "Some heartbeats are sealed with a key that is not among these.", fix)
    elif heard.other_first_key:
        fix = "Finish the rotation before you drop the older keys."
        yield Finding("bus keys", "warn", "Some instances seal with a key that is not the first here.", fix)
    elif heard.last:
        yield Finding("bus keys", "ok", "Every instance seals with the first key.")
    if heard.unopened and not heard.last:
        return
    for service in USES:
        states = Counter(beat.state for beat in heard.last.values() if beat.service == service)
        detail = ", ".join(f"{count} {state}" for state, count in states.items()) or "No instance is heard."
        if states["ready"]:
            yield Finding(service, "ok", detail)
        elif states["full"]:
            yield Finding(service, "warn", detail, "Add replicas.")
        elif service in _EXECUTORS:
            yield Finding(service, "warn", detail, f"{_EXECUTORS[service]} servers need `trunkline serve {service}`.")
        else:
            yield Finding(service, "FAIL", detail, f"Start `trunkline serve {service}`, or read its log.")
    if off := {instance: lag for instance, lag in heard.lag.items() if abs(lag) > MAX_SKEW}:
        told = (f"{name} is {abs(lag):.0f} s {'behind' if lag > 0 else 'ahead'}" for name, lag in off.items())
        yield Finding("clocks", "FAIL", f"Against this machine, {', '.join(told)}.", "Run NTP on every machine.")
    elif heard.lag:
        yield Finding("clocks", "ok", f"Every instance is within {MAX_SKEW:g} s of this machine.")
