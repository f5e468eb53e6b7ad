"""What anyone with access to a cluster's Kafka topics can read."""

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient


async def read_topics(cluster, *names):
    """Every record so far of the named topics (default: all), by the topic's name without its prefix."""
    admin = AIOKafkaAdminClient(bootstrap_servers=cluster.kafka)
    await admin.start()
    try:
        ours = [topic for topic in await admin.list_topics() if topic.startswith(f"{cluster.prefix}.")]
        described = await admin.describe_topics([f"{cluster.prefix}.{name}" for name in names] or ours)
    finally:
        await admin.close()
    partitions = [
        TopicPartition(topic["topic"], part["partition"]) for topic in described for part in topic["partitions"]
    ]
    records = {topic["topic"]: [] for topic in described}
    async with AIOKafkaConsumer(
        bootstrap_servers=cluster.kafka, auto_offset_reset="earliest", fetch_max_wait_ms=20
    ) as consumer:
        consumer.assign(partitions)
        for partition, end in (await consumer.end_offsets(partitions)).items():
            while await consumer.position(partition) < end:
                records[partition.topic] += (await consumer.getmany(partition, timeout_ms=500)).get(partition, [])
    return {topic.removeprefix(f"{cluster.prefix}."): found for topic, found in records.items()}
