"""Hook calls against one `phigate serve` under the coding preset. Each test has a world of its own."""

import json
import ssl
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme
from click.testing import CliRunner

from phigate.cli import main
from phigate.models.policy.presets import preset_text
from tests.client_fixtures import ServeProcess
from tests.kafka_fixtures import wait_until
from tests.phigate.hook.payloads import AGENTS, ClaudeCode, Codex, Cursor, Gemini
from tests.phigate.web.gates import Http, event

RULES = """
  - id: tested-before-push
    tools: [{tool: Bash, if: 'shell(args.command).commands.exists(c, c.name == "git" && "push" in c.args)'}]
    after: [{tool: Bash, if: 'shell(args.command).commands.exists(c, c.name == "pytest")'}]
    since: [Edit, Write, Delete]
    scope: world
  - {id: named-site, tools: [Visit], value: args.site, from: [user]}
  - {id: no-sleep, tools: [Bash], require: '!args.command.startsWith("sleep")', else: warn, message: it sleeps}
"""


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    (policy := (folder := tmp_path_factory.mktemp("hook")) / "policy.yaml").write_text(preset_text("coding") + RULES)
    process = ServeProcess(folder, "--policy", policy)
    try:
        yield Http(process.url)
    finally:
        process.kill()


@pytest.fixture
def world():
    return f"é & {uuid.uuid4().hex}"


@pytest.fixture
def hook(gate, world):
    def call(agent, payload, *options):
        words = ["hook", agent.name, "--url", gate.url, "--world", world, *options]
        return CliRunner().invoke(main, words, payload if isinstance(payload, str | bytes) else json.dumps(payload))

    return call


@pytest.fixture
def run(hook):
    """Whether the host would run the call. If so, it is reported to have ended with this status."""

    def run(agent, call, status=0):
        if (before := hook(agent, call)).exit_code:
            assert before.exit_code == 2 and before.stderr.strip()
            return False
        after = hook(agent, agent.after(call, status))
        assert (after.exit_code, after.stderr) == (0, "")
        return True

    return run


def in_a_process(agent, payload, *options, python=()):
    words = [sys.executable, *python, "-m", "phigate", "hook", agent.name, *options]
    return subprocess.run(words, input=json.dumps(payload), capture_output=True, text=True)


def test_a_force_push_is_stopped_with_the_reason_for_the_model(agent, hook):
    result = hook(agent, agent.shell("cd src && git push --force origin main"))
    assert result.exit_code == 2 and "throws away commits" in result.stderr
    assert json.loads(result.stdout or "{}").get("permission") == ("deny" if isinstance(agent, Cursor) else None)


def test_an_allow_says_nothing_that_lifts_the_hosts_own_prompts(agent, hook):
    result = hook(agent, agent.shell("ls"))
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout.strip() == ('{"permission": "allow"}' if isinstance(agent, Cursor) else "")


def test_a_warning_reaches_the_user_and_the_call_runs(hook):
    result = hook(agent := ClaudeCode(), agent.shell("sleep 5"))
    assert (result.exit_code, json.loads(result.stdout)) == (0, {"systemMessage": "phigate warns: it sleeps"})


@pytest.mark.parametrize(("first", "second"), list(zip(AGENTS, [*AGENTS[1:], AGENTS[0]], strict=True)))
def test_one_agent_cannot_push_when_another_has_edited_since_the_last_test(first, second, run):
    one, other = first(), second()
    assert not run(one, one.shell("git push"))
    assert run(one, one.shell("pytest -q"))
    assert run(other, other.edit("a.py"))
    assert not run(one, one.shell("git push"))
    assert run(other, other.shell("pytest -q"), status=1)
    assert not run(one, one.shell("git push"))
    assert run(other, other.shell("pytest -q"))
    assert run(one, one.shell("git push"))


def test_a_test_that_began_during_an_edit_does_not_count(hook, run):
    one, other = ClaudeCode(), Gemini()
    hook(other, edit := other.edit("a.py"))
    hook(one, test := one.shell("pytest"))
    hook(other, other.after(edit))
    hook(one, one.after(test))
    assert not run(one, one.shell("git push"))


def test_a_call_with_no_id_is_decided_and_its_outcome_counts(run):
    agent = ClaudeCode()
    assert run(agent, agent.shell("pytest") | {"tool_use_id": None})
    assert run(agent, agent.shell("git push") | {"tool_use_id": None})


def test_a_patch_that_codex_takes_out_of_a_command_ends_the_command_too(hook, run, gate, world):
    patch = (agent := Codex()).edit("a.py")
    command = agent.shell(f"apply_patch <<'EOF'\n{patch['tool_input']['command']}\nEOF")
    assert hook(agent, command).exit_code == 0
    assert run(agent, patch | {"parent_tool_use_id": command["tool_use_id"]})
    assert gate.read("doubts", world=world) == []


def test_the_users_prompt_is_an_origin(agent, hook, run):
    assert not run(agent, agent.before("Visit", site="example.org"))
    assert hook(agent, agent.prompt("word " * 10_000 + "then open example.org")).exit_code == 0
    assert run(agent, agent.before("Visit", site="example.org"))


def test_claude_code_asks_its_user_and_the_yes_is_recorded(hook, gate, world):
    asked = hook(agent := ClaudeCode(), call := agent.shell("cat .env"))
    assert (asked.exit_code, json.loads(asked.stdout)["hookSpecificOutput"]["permissionDecision"]) == (0, "ask")
    hook(agent, agent.after(call))
    (decision,) = gate.read("decisions", world=world)
    assert decision["status"] == "allowed" and decision["approval"]["reason"] == "in claude-code"


def test_an_ask_blocks_where_the_host_would_not_ask(agent, hook):
    result = hook(agent, agent.shell("cat .env") | {"permission_mode": "bypassPermissions"})
    assert result.exit_code == 2 and "Tell the user, and do not try another way" in result.stderr


@pytest.mark.parametrize(("verdict", "status"), [("approve", 0), ("deny", 2)])
def test_with_wait_an_operator_answers_an_ask(verdict, status, gate, world):
    agent, options = Codex(), ("--url", gate.url, "--world", world, "--wait", "120")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(in_a_process, agent, agent.shell("cat .env"), *options)
        (entry,) = wait_until(lambda: gate.read("queue", world=world)["waiting"], "the call to be in the queue")
        gate.control(event(verdict, world, action=entry["decision"]["action"], by="olga", reason="my reason"))
    assert waiting.result().returncode == status and ("my reason" in waiting.result().stderr) == bool(status)


def test_a_patch_runs_whole_or_not_at_all(hook, run, gate, world):
    agent = Codex()
    assert not run(agent, agent.patch("*** Add File: a.py", "+x", "*** Delete File: /etc/hosts"))
    assert gate.read("doubts", world=world) == []


def test_a_file_larger_than_an_event_may_be_written(run):
    agent = ClaudeCode()
    assert run(agent, agent.before("Write", file_path="big.txt", content="é" * 300_000))


@pytest.mark.parametrize("text", ["", b"\xff", "[]", "[" * 100_000], ids=["empty", "bytes", "array", "deep"])
def test_input_that_is_no_event_blocks_in_one_line(agent, hook, text):
    result = hook(agent, text)
    assert result.exit_code == 2 and len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize("field", ["tool_name", "tool_input", "hook_event_name"])
def test_an_event_that_lacks_a_field_blocks(agent, hook, field):
    assert hook(agent, agent.shell("ls") | {field: None}).exit_code == 2


def test_a_lost_outcome_is_no_error_that_invites_a_second_run(agent, hook, dead_url):
    hook(agent, call := agent.shell("ls"))
    result = hook(agent, agent.after(call), "--url", dead_url)
    assert result.exit_code == 0 and "was not told" in result.stderr


def test_a_gate_behind_tls_is_trusted_only_with_its_authority(tmp_path, monkeypatch):
    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            seen.append((self.path.partition("?")[0], self.headers["Authorization"]))
            self.wfile.write(b'HTTP/1.0 200 OK\r\n\r\n{"status": "allowed"}')

    authority, context, seen, agent = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), [], ClaudeCode()
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("PHIGATE_TOKEN", "secret")
    with HTTPServer(("127.0.0.1", 0), Proxy) as server, ThreadPoolExecutor() as pool:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        pool.submit(server.serve_forever, 0.05)
        url = f"https://127.0.0.1:{server.server_port}/gate/"
        untrusted = in_a_process(agent, agent.shell("ls"), "--url", url)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        trusted = in_a_process(agent, agent.shell("ls"), "--url", url)
        server.shutdown()
    assert (untrusted.returncode, trusted.returncode, seen) == (2, 0, [("/gate/v1/actions", "Bearer secret")])


def test_a_call_imports_no_library(gate, world):
    agent = ClaudeCode()
    ended = in_a_process(agent, agent.shell("ls"), "--url", gate.url, "--world", world, python=("-X", "importtime"))
    imported = {line.rpartition("| ")[2].strip().partition(".")[0] for line in ended.stderr.splitlines()}
    assert ended.returncode == 0 and "phigate" in imported
    assert not imported & {"click", "pydantic", "orjson", "asyncio", "http", "ssl", "socket", "hashlib"}
