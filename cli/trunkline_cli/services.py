"""The services by name. Each is imported only when asked for, so that a process loads no service but its own."""

from collections.abc import Callable
from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trunkline_common.service.node import Node, Service


class ServiceName(StrEnum):
    gateway = "gateway"
    dispatcher = "dispatcher"
    proxy = "proxy"
    jobs = "jobs"
    relay = "relay"
    auth = "auth"
    control = "control"


def load_service(name: ServiceName) -> "Callable[[Node], Service]":
    match name:
        case ServiceName.gateway:
            from trunkline_gateway.service import build
        case ServiceName.dispatcher:
            from trunkline_dispatcher.service import build
        case ServiceName.proxy:
            from trunkline_proxy.service import build
        case ServiceName.jobs:
            from trunkline_jobs.service import build
        case ServiceName.relay:
            from trunkline_relay.service import build
        case ServiceName.auth:
            from trunkline_auth.service import build
        case ServiceName.control:
            from trunkline_control.service import build
    return build


def serves_http(name: ServiceName) -> bool:
    if name is ServiceName.jobs:
        from trunkline_jobs.settings import JobsSettings

        return JobsSettings.load().jobs_backend != "local"  # the relay service forwards its pods' connections to it
    return name not in (ServiceName.dispatcher, ServiceName.proxy)
