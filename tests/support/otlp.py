"""An OTLP/HTTP collector that keeps the spans it is sent."""

from dataclasses import dataclass

from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from testbed.background import run_in_background
from testbed.ports import free_port


@dataclass
class Span:
    service: str
    name: str
    trace_id: str
    id: str
    parent: str
    attributes: dict
    failed: bool


def _attributes(pairs):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in pairs}


class Collector:
    """A context manager. `env` points a deployment at it."""

    def __init__(self):
        self._port = free_port()
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self._port}", "OTEL_BSP_SCHEDULE_DELAY": "100"}
        self.spans = []
        self.received = b""

    def trace(self, trace_id):
        return [span for span in self.spans if span.trace_id == trace_id]

    async def _export(self, request):
        body = await request.read()
        self.received += body
        for group in ExportTraceServiceRequest.FromString(body).resource_spans:
            service = _attributes(group.resource.attributes)["service.name"]
            for span in (span for scope in group.scope_spans for span in scope.spans):
                ids = (span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex())
                failed = span.status.code == span.status.STATUS_CODE_ERROR
                self.spans.append(Span(service, span.name, *ids, _attributes(span.attributes), failed))
        return web.Response(content_type="application/x-protobuf")

    def __enter__(self):
        async def serve():
            app = web.Application(client_max_size=2**26)
            app.router.add_post("/v1/traces", self._export)
            self._runner = web.AppRunner(app, shutdown_timeout=0.01, access_log=None)
            await self._runner.setup()
            await web.TCPSite(self._runner, "127.0.0.1", self._port).start()

        run_in_background(serve())
        return self

    def __exit__(self, *_):
        run_in_background(self._runner.cleanup())
