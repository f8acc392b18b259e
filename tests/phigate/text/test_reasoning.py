"""`use_llm`, through the real SDK, against a local server that answers as the Messages API does."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from click.testing import CliRunner

from phigate.cli import main
from phigate.models.reasoning import CoherenceConfig
from phigate.models.text import TextRequest
from phigate.text.reasoning import analyze
from phigate.text.scores import score_text

STEPS = ["The order comes to 2 + 2 = 5 crates.", "The order will definitely arrive on time."]
MISSED = {
    "type": "conclusion_drift",
    "severity": "high",
    "confidence": 0.5,
    "first_step": 1,
    "last_step": 1,
    "summary": "Timing was not asked about.",
    "evidence": "on time",
    "suggestion": "Give the count.",
}


def message(text, stop_reason="end_turn"):
    content = [{"type": "text", "text": text}]
    usage = {"input_tokens": 10, "output_tokens": 10}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-haiku-4-5-20251001"}
    return 200, head | {"content": content, "stop_reason": stop_reason, "stop_sequence": None, "usage": usage}


def review(verdicts=(), missed=()):
    return message(json.dumps({"verdicts": verdicts, "missed": missed}))


def refusal(status, kind):
    return status, {"type": "error", "error": {"type": kind, "message": kind}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append((self.path, json.loads(self.rfile.read(int(self.headers["content-length"])))))
        if self.server.reply is None:
            self.server.finished.wait()
            return
        status, body = self.server.reply
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def api(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.reply, server.finished = [], review(), threading.Event()
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("ANTHROPIC_API_KEY", "test-key")
        monkeypatch.delenv("ANTHROPIC_AUTH_TOKEN", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.finished.set()
        server.shutdown()


def run(**settings):
    return analyze(steps=STEPS, original_question="How big is the order?", config=CoherenceConfig(**settings))


def assert_is_local(report, cause):
    assert report.model_copy(update={"llm": None}) == run()
    assert not report.llm.applied
    assert cause in report.llm.error


def test_one_call_confirms_rejects_and_adds_flags(api):
    verdicts = [
        {"id": 0, "confirmed": True, "explanation": "Two and two make four."},
        {"id": 1, "confirmed": False, "explanation": "A figure of speech."},
    ]
    api.reply = review(verdicts, [MISSED])
    report = run(use_llm=True)
    assert [flag.summary for flag in report.flags] == ["Two and two make four.", "Timing was not asked about."]
    assert report.pattern_scores["confidence_inflation"] == 1
    assert report.pattern_scores["conclusion_drift"] == pytest.approx(1 - 0.7 * 0.5)
    assert report.llm.applied
    [(path, request)] = api.requests
    assert path == "/v1/messages"
    assert "haiku" in request["model"]
    assert [step["text"] for step in json.loads(request["messages"][0]["content"])["steps"]] == STEPS


def test_the_review_cannot_add_a_disabled_pattern(api):
    api.reply = review(missed=[MISSED])
    assert [flag.type for flag in run(use_llm=True, enabled_detectors={"numeric_error"}).flags] == ["numeric_error"]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (refusal(401, "authentication_error"), "401"),
        (refusal(429, "rate_limit_error"), "429"),
        (refusal(529, "overloaded_error"), "529"),
        ((200, {"unexpected": True}), "failed"),
        (message("Looks fine to me."), "not a review"),
        (message('{"verdicts": [', "max_tokens"), "max_tokens"),
        (review([{"id": 9, "confirmed": False, "explanation": ""}]), "flag 9"),
        (review(missed=[MISSED | {"last_step": 7}]), "steps 1 to 7"),
        (review(missed=[MISSED | {"confidence": 3}]), "not a review"),
    ],
)
def test_a_failed_review_returns_the_local_result_and_says_so(api, reply, cause):
    api.reply = reply
    assert_is_local(run(use_llm=True), cause)
    assert len(api.requests) == 1


def test_a_server_that_never_answers_costs_only_the_timeout(api):
    api.reply = None
    assert_is_local(run(use_llm=True, llm_timeout=0.1), "timed out")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "anthropic", None)
    assert_is_local(run(use_llm=True), "phigate[llm]")


def test_the_command_warns_when_it_falls_back(api):
    api.reply = refusal(529, "overloaded_error")
    result = CliRunner().invoke(main, ["check", "--use-llm", "--json"], input="\n".join(STEPS))
    assert (result.exit_code, json.loads(result.stdout)["llm"]["applied"]) == (0, False)
    assert "local result alone" in result.stderr


def test_nothing_is_sent_unasked_or_from_the_gate(api):
    assert run().llm is None
    assert score_text(TextRequest("Place the order", "order", reasoning=STEPS[0])).reasoning < 1
    assert api.requests == []
