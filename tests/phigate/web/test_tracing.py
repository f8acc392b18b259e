"""The receiver speaks OTLP over HTTP, and decodes with OpenTelemetry's own protobuf definitions."""

import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.kafka_fixtures import wait_until
from tests.phigate.web.gates import Http, event

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            assert (self.path, self.headers["Content-Type"]) == ("/v1/traces", "application/x-protobuf")
            request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            server.spans += [span for some in request.resource_spans for s in some.scope_spans for span in s.spans]
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.spans = []
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


def attributes(span):
    values = {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in span.attributes}
    return {
        key: [v.string_value for v in value.values] if hasattr(value, "values") else value
        for key, value in values.items()
    }


def test_each_decision_is_one_span_under_its_actions_parent(receiver, start_serve, tmp_path):
    (policy := tmp_path / "policy.yaml").write_text("rules: [{id: big, tools: [pay], require: args.n < 9, else: ask}]")
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{receiver.server_port}", "no_proxy": "127.0.0.1"}
    gate = Http((process := start_serve("--policy", policy, env=env | {"OTEL_BSP_SCHEDULE_DELAY": "50"})).url)
    call = {"session": "s", "agent": "ann", "name": "pay", "args": {"n": 10, "note": "private"}}
    action = event("action", "w", **call, traceparent=f"00-{TRACE}-{PARENT}-01")
    for _ in range(2):
        gate.propose(action)
    gate.propose(event("action", "w", **call, traceparent=f"00-{TRACE}-{PARENT}-00"))
    gate.control(event("approve", "w", action=action["id"], by="olga"))
    gate.propose(event("action", "w", **call, traceparent="not one"))
    wait_until(lambda: len(receiver.spans) >= 3, "three spans")
    assert process.stop() == 0
    asked, approved, orphan = receiver.spans
    assert [(span.trace_id.hex(), span.parent_span_id.hex()) for span in (asked, approved)] == [(TRACE, PARENT)] * 2
    assert (orphan.name, orphan.parent_span_id) == ("gate pay", b"")
    assert (
        attributes(asked).items()
        >= {
            "gen_ai.tool.name": "pay",
            "gen_ai.tool.call.id": action["id"],
            "gen_ai.agent.name": "ann",
            "gen_ai.conversation.id": "s",
            "phigate.status": "ask",
            "phigate.reasons": ["big"],
        }.items()
    )
    assert attributes(approved)["phigate.status"] == "allowed" and "private" not in str(receiver.spans)


def test_the_gate_loads_no_opentelemetry_when_it_is_off():
    program = "import sys, phigate.serve.service, phigate.web.server; sys.exit('opentelemetry' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
