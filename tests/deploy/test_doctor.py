"""`trunkline doctor` on a cluster with one thing wrong at a time."""

import asyncio
import json
import re
import secrets
import subprocess
import time

from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from testbed.cache import program
from testbed.ports import free_port
from testbed.postgres import fresh_database
from trunkline_common.base.keys import Keyring
from trunkline_common.bus.records import frame, seal
from trunkline_common.bus.topics import TOPICS
from trunkline_common.protocol.events import Heartbeat


def doctor(cluster, **env):
    """The exit status, and for each check that is not `ok`, its status and text."""
    settings = cluster.settings() | {f"TRUNKLINE_{name.upper()}": value for name, value in env.items()}
    done = cluster.cli("doctor", "-o", "json", env=settings, check=False)
    assert not done.stderr
    faults = {}
    for finding in json.loads(done.stdout):
        if finding["status"] != "ok":
            faults[finding["check"]] = faults.get(finding["check"], "") + "{status} {detail} {fix}\n".format(**finding)
    return done.returncode, faults


def test_wrong_keys_are_named(cluster):
    status, faults = doctor(cluster, **{f"{name}_keys": secrets.token_hex(16) for name in ("bus", "store", "auth")})
    assert status == 1 and faults.keys() == {"bus keys", "store keys", "auth keys"}
    assert all(text.startswith("FAIL") and check.upper().replace(" ", "_") in text for check, text in faults.items())


def test_a_rotation_under_way_is_a_warning(cluster):
    keys = {name.removeprefix("TRUNKLINE_"): f"{secrets.token_hex(16)},{key}" for name, key in cluster.keys.items()}
    status, faults = doctor(cluster, **keys)
    assert status == 0 and faults.keys() == {"bus keys", "store keys", "auth keys"}
    assert all(text.startswith("warn") and "before you drop" in text for text in faults.values())


def test_unreachable_dependencies_are_named(cluster):
    nowhere = f"127.0.0.1:{free_port()}"
    status, faults = doctor(cluster, database_url=f"postgresql://user:hunter2@{nowhere}/x", kafka_bootstrap=nowhere)
    assert status == 1 and faults.keys() == {"database", "kafka"}
    assert "TRUNKLINE_DATABASE_URL" in faults["database"] and "hunter2" not in str(faults)


def test_before_the_migration_it_says_to_migrate(cluster, postgres):
    with fresh_database(postgres) as url:
        status, faults = doctor(cluster, database_url=url, kafka_prefix="absent")
    assert status == 1 and faults.keys() == {"database", "topics"}
    assert all("trunkline migrate" in text for text in faults.values())


def test_a_backup_restores_to_a_store_that_the_same_keys_open(cluster, postgres, tmp_path):
    def run(name, *arguments):
        subprocess.run([program(name, "install PostgreSQL's client"), *arguments], cwd=tmp_path, check=True)

    run("pg_dump", "--format=custom", "--file=trunkline.dump", cluster.database_url)
    with fresh_database(postgres) as url:
        run("pg_restore", "--no-owner", f"--dbname={url}", "trunkline.dump")
        assert doctor(cluster, database_url=url) == (0, {})


async def test_bad_topics_missing_services_and_a_wrong_clock_are_named(cluster):
    prefix, keys = f"{cluster.prefix}-other", Keyring([cluster.keys["TRUNKLINE_BUS_KEYS"]])
    configs = {"bodies": {"max.message.bytes": "1000"}, "calls": {"cleanup.policy": "compact", "retention.ms": "5"}}
    admin = AIOKafkaAdminClient(bootstrap_servers=cluster.kafka)
    await admin.start()
    await admin.create_topics([NewTopic(f"{prefix}.{name}", 1, 1, topic_configs=configs.get(name)) for name in TOPICS])
    await admin.close()
    async with AIOKafkaProducer(bootstrap_servers=cluster.kafka) as producer:
        examining = asyncio.create_task(asyncio.to_thread(doctor, cluster, kafka_prefix=prefix))
        while not (await asyncio.wait([examining], timeout=0.2))[0]:
            beat = Heartbeat(service="gateway", instance="gateway-1", state="ready", sent=time.time() + 60)
            await producer.send(f"{prefix}.presence", seal([frame(beat)], keys, f"{prefix}.presence", "*"))
    status, faults = examining.result()
    assert status == 1 and "gateway" not in faults
    assert all(name in faults["topics"] for name in ("max.message.bytes", "cleanup.policy", "retention.ms"))
    assert re.match(r"FAIL .*gateway-1 is \d\d s ahead", faults["clocks"])
    assert faults["auth"].startswith("FAIL") and faults["relay"].startswith("warn")
