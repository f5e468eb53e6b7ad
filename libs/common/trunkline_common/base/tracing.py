"""Spans whose parent is named by a W3C `traceparent`, since that is what crosses the bus.

Without an exporter there is no SDK on the call path: the caller's context, or a new trace id, is just handed on.
"""

import os
import random
import re
from typing import Literal

from opentelemetry import trace

from .ids import new_id

Attributes = dict[str, str | int]
_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


def valid_traceparent(text: object) -> str | None:
    return text if isinstance(text, str) and _TRACEPARENT.fullmatch(text) else None


def trace_id_of(traceparent: str) -> str:
    return traceparent[3:35]


class Span:
    __slots__ = ("_real", "traceparent")

    def __init__(self, traceparent: str, real: trace.Span | None = None) -> None:
        self.traceparent = traceparent
        self._real = real

    @property
    def trace_id(self) -> str:
        return trace_id_of(self.traceparent)

    @property
    def recording(self) -> bool:
        return self._real is not None

    def describe(self, name: str, attributes: Attributes) -> None:
        if self._real:
            self._real.update_name(name)
            self._real.set_attributes(attributes)

    def end(self, error: str | None = None) -> None:
        if self._real:
            if error:
                self._real.set_attribute("error.type", error)
                self._real.set_status(trace.StatusCode.ERROR)
            self._real.end()


def _exporting() -> bool:
    if os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true" or os.environ.get("OTEL_TRACES_EXPORTER") == "none":
        return False
    return any(os.environ.get(f"OTEL_EXPORTER_OTLP_{name}") for name in ("ENDPOINT", "TRACES_ENDPOINT"))


class Tracer:
    def __init__(self, service: str, instance: str) -> None:
        self._tracer: trace.Tracer | None = None
        if _exporting():
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.resources import Resource
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor

            name = os.environ.get("OTEL_SERVICE_NAME") or f"trunkline-{service}"
            self._provider = TracerProvider(
                resource=Resource.create({"service.name": name, "service.instance.id": instance})
            )
            self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
            self._tracer = self._provider.get_tracer("trunkline")

    def start(
        self,
        name: str,
        parent: str | None,
        kind: Literal["SERVER", "CLIENT", "CONSUMER", "INTERNAL"] = "INTERNAL",
        attributes: Attributes | None = None,
    ) -> Span:
        """`parent` has been through `valid_traceparent`."""
        if self._tracer is None:
            return Span(parent or f"00-{new_id()}-{random.getrandbits(64):016x}-01")
        context = None
        if parent:
            _, trace_id, span_id, flags = parent.split("-")
            remote = trace.SpanContext(int(trace_id, 16), int(span_id, 16), True, trace.TraceFlags(int(flags, 16)))
            context = trace.set_span_in_context(trace.NonRecordingSpan(remote))
        span = self._tracer.start_span(name, context, trace.SpanKind[kind], attributes)
        own = span.get_span_context()
        return Span(f"00-{own.trace_id:032x}-{own.span_id:016x}-{own.trace_flags:02x}", span)

    def close(self) -> None:
        if self._tracer is not None:
            self._provider.shutdown()
