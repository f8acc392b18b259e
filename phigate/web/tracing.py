"""An OpenTelemetry span for each decision, as a child of its action's `traceparent`. It needs the extra `otel`."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any

import orjson
from cachetools import LRUCache
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from phigate.models.messages import Output
from phigate.web.backend import Backend
from phigate.web.index.decisions import status_of

log = logging.getLogger(__name__)

FLUSH_SECONDS = 3.0
_REMEMBERED = 10_000
_ATTRIBUTES = {
    "name": "gen_ai.tool.name",
    "action": "gen_ai.tool.call.id",
    "agent": "gen_ai.agent.name",
    "session": "gen_ai.conversation.id",
    "world": "phigate.world",
    "revision": "phigate.revision",
    "riskScore": "phigate.risk_score",
    "coherenceScore": "phigate.coherence_score",
    "policyVersion": "phigate.policy_version",
    "dryRun": "phigate.dry_run",
}


@asynccontextmanager
async def tracing(backend: Backend) -> AsyncIterator[None]:
    """The SDK reads its standard variables, and sends from a thread. A receiver that is down costs only spans."""
    provider = TracerProvider(
        resource=Resource.create({SERVICE_NAME: "phigate"}).merge(OTELResourceDetector().detect()),
        shutdown_on_exit=False,
    )
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    backend.subscribe(_DecisionSpans(provider).add)
    log.info("sending spans")
    try:
        yield
    finally:
        await _stop(provider)


class _DecisionSpans:
    """A span holds names, scores and rule ids. It holds no argument, result or message, so it needs no redacting."""

    def __init__(self, provider: TracerProvider) -> None:
        self._tracer = provider.get_tracer("phigate")
        self._propagator = TraceContextTextMapPropagator()
        self._seen: LRUCache[tuple[Any, ...], bool] = LRUCache(_REMEMBERED)

    def add(self, outputs: Sequence[Output], _: float | None) -> None:
        for output in outputs:
            if output.topic == "decisions":
                self._add(orjson.loads(output.body))

    def _add(self, decision: dict[str, Any]) -> None:
        # A retried action is answered with a copy of its decision.
        key = tuple(decision[field] for field in ("world", "action", "digest", "revision", "at"))
        if key in self._seen:
            return
        self._seen[key] = True
        attributes = {name: decision[field] for field, name in _ATTRIBUTES.items() if decision.get(field) is not None}
        attributes["phigate.status"] = status_of(decision)
        for field in ("reasons", "warnings"):
            if reasons := decision.get(field):
                attributes[f"phigate.{field}"] = [reason.get("rule") or reason["code"] for reason in reasons]
        parent = self._propagator.extract({"traceparent": decision.get("traceparent") or ""})
        now, logged = time.time_ns(), int(datetime.fromisoformat(decision["at"]).timestamp() * 1e9)
        name = f"gate {decision.get('name') or ''}".strip()
        self._tracer.start_span(name, parent, SpanKind.SERVER, attributes, start_time=min(logged, now)).end(now)


async def _stop(provider: TracerProvider) -> None:
    """On a thread that the process does not wait for, since the SDK would retry a dead receiver for much longer."""
    (thread := threading.Thread(target=provider.shutdown, daemon=True)).start()
    await asyncio.to_thread(thread.join, FLUSH_SECONDS)
