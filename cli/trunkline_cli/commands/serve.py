"""`trunkline serve`: one service, on Kafka and PostgreSQL."""

import gc
import importlib
from enum import StrEnum
from typing import Annotated

import typer


class ServiceName(StrEnum):
    gateway = "gateway"
    dispatcher = "dispatcher"
    proxy = "proxy"
    jobs = "jobs"
    relay = "relay"
    auth = "auth"
    control = "control"


WITH_PUBLIC_PATHS = (ServiceName.gateway, ServiceName.relay, ServiceName.auth, ServiceName.control)


def _serves_http(name: ServiceName) -> bool:
    if name is ServiceName.jobs:
        from trunkline_jobs.settings import JobsSettings

        return JobsSettings.load().jobs_backend != "local"  # relays bring it the connections of its pods
    return name in WITH_PUBLIC_PATHS


def serve(
    name: Annotated[ServiceName, typer.Argument(help="The service to run.")],
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="For the services that serve HTTP.")] = 8080,
    admin_port: Annotated[int | None, typer.Option(min=0, max=65535, help="For /healthz, /readyz, /metrics.")] = None,
) -> None:
    """Run one service on Kafka and PostgreSQL."""
    gc.disable()  # loading makes little garbage, and looking for it takes a tenth of the start
    import uvloop

    from trunkline_common.base import logs
    from trunkline_common.base.settings import KafkaSettings, Settings
    from trunkline_common.bus.acls import USES
    from trunkline_common.bus.kafka import KafkaBus
    from trunkline_common.model.assets import AssetSettings
    from trunkline_common.net.listener import bind
    from trunkline_common.service.host import Host
    from trunkline_common.service.node import Shared
    from trunkline_common.store.database import Store

    settings, kafka = Settings.load(), KafkaSettings.load()
    AssetSettings.load()
    logs.configure(settings.log_level)
    build = importlib.import_module(f"trunkline_{name}.service").build
    gc.freeze()
    gc.enable()

    async def run() -> None:
        bus = KafkaBus(kafka, settings.bus_keys, USES[name])
        shared = Shared(settings, Store(settings.database_url.get_secret_value()), bus)
        public = bind(host, port) if _serves_http(name) else None
        admin = None if admin_port is None else bind(host, admin_port)
        await Host(shared, {name.value: build}, public, admin).run()

    uvloop.run(run())


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Run the platform")(serve)
