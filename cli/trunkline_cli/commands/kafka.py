"""`trunkline kafka`: what to ask of whoever runs the brokers. These commands connect to nothing."""

from typing import Annotated

import typer

from ..output import Format, FormatOption, emit, table

group = typer.Typer(name="kafka", no_args_is_help=True, help="The topics and ACLs that Trunkline needs.")


@group.command()
def plan(
    principal: Annotated[
        str, typer.Option(help="Each service's principal. Leave {service} out if they share one.")
    ] = "User:{prefix}-{service}",
    output: FormatOption = Format.table,
) -> None:
    """Print the topics, their retention and each service's ACLs, for TRUNKLINE_KAFKA_PREFIX."""
    from trunkline_common.base.settings import KafkaSettings
    from trunkline_common.base.units import format_duration
    from trunkline_common.bus.acls import grants
    from trunkline_common.bus.topics import TOPICS, prefixed, topic_config

    settings = KafkaSettings.load(kafka_bootstrap="unused")
    replicas = settings.kafka_replication or 3
    topics = [
        {
            "name": prefixed(settings, name),
            "partitions": settings.kafka_partitions if topic.partitioned else 1,
            "replicas": replicas,
            "config": topic_config(topic, replicas),
        }
        for name, topic in TOPICS.items()
    ]
    acls: dict[tuple[str, str, str], set[str]] = {}
    for grant in grants():
        user = principal.replace("{prefix}", settings.kafka_prefix).replace("{service}", grant.service)
        acls.setdefault((user, grant.resource, prefixed(settings, grant.name)), set()).update(grant.operations)
    headings = ("principal", "resource", "name", "operations")
    if output is not Format.table:
        listed = [dict(zip(headings, (*key, sorted(allowed)), strict=True)) for key, allowed in acls.items()]
        emit(output, {"topics": topics, "acls": listed})
        return
    rows = [
        (planned["name"], planned["partitions"], replicas, format_duration(topic.retention_ms / 1000), topic.purpose)
        for planned, topic in zip(topics, TOPICS.values(), strict=True)
    ]
    table(("topic", "partitions", "replicas", "retention", "purpose"), rows)
    print("\n`--output yaml` has each topic's whole configuration.\n")
    table(headings, [(*key, ",".join(sorted(allowed))) for key, allowed in acls.items()])


@group.command()
def asyncapi() -> None:
    """Print the AsyncAPI document of the topics."""
    from trunkline_common.base.settings import KafkaSettings

    from ..operator.asyncapi import document

    emit(Format.yaml, document(KafkaSettings.load(kafka_bootstrap="unused").kafka_prefix))
