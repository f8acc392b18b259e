import pytest
from click.testing import CliRunner

from phigate.cli import main
from phigate.models.policy.file import parse_policy
from phigate.models.policy.presets import PRESETS

POLICY = "tools: {pay: {rules: [{id: small, require: args.amount < 10}]}}"


def phigate(*arguments, key=None, **env):
    env = {"PHIGATE_OPERATOR_KEY": key, **env}
    return CliRunner().invoke(main, ["policy", *map(str, arguments)], env=env, catch_exceptions=False)


@pytest.fixture
def file(tmp_path):
    def write(text):
        (path := tmp_path / f"{len(list(tmp_path.iterdir()))}.yaml").write_text(text)
        return path

    return write


@pytest.fixture
def run_steps(file):
    def run(*steps, policy=POLICY):
        cases = "cases:\n  - name: paying\n    steps:\n" + "".join(f"      - {step}\n" for step in steps)
        return phigate("test", file(policy), file(cases))

    return run


def test_check_reports_on_every_file_and_fails_if_one_is_invalid(file):
    result = phigate("check", file("budgit: 1"), file(POLICY))
    assert result.exit_code == 2
    assert "line 1: budgit: unknown key; did you mean budget?" in result.stderr
    assert f"valid, version {parse_policy(POLICY).version}" in result.stdout


def test_check_counts_the_rules_across_calls(file):
    result = phigate("check", file("rules: [{id: tested, tools: [push], after: [test]}]"))
    assert result.stdout.endswith("0 tools, 1 rule across calls\n")


def test_check_says_when_the_environment_overrides_the_file(file):
    result = phigate("check", file("epsilon: 0.2"), ACTION_EPSILON="0.9")
    assert "ε 0.9" in result.stdout
    assert "ACTION_EPSILON is set" in result.stderr


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_is_a_valid_file(name, file):
    assert phigate("check", file(phigate("preset", name).stdout)).exit_code == 0


@pytest.mark.parametrize("mode", ["enforce", "shadow"])
def test_cases_pass_when_the_decisions_are_as_expected(run_steps, mode):
    result = run_steps(
        "{name: pay, args: {amount: 1}, expect: Allowed}",
        "{name: pay, args: {amount: 10}, expect: blocked, because: [small, rule]}",
        policy=f"mode: {mode}\n{POLICY}",
    )
    assert (result.exit_code, result.stdout) == (0, "ok    paying\n1 passed, 0 failed\n")


@pytest.mark.parametrize(
    ("step", "fault"),
    [
        ("{name: pay, args: {amount: 10}, expect: allowed}", "expected allowed, but was blocked (small: "),
        ("{name: pay, args: {amount: 1}, expect: blocked}", "expected blocked, but was allowed (R = 0.00)"),
        ("{name: pya, expect: blocked, because: small}", "was blocked, but not because of small"),
        ("{name: pay, args: {amont: 10}, expect: blocked, because: small}", "was blocked, but not because of small"),
        ("{type: approve, action: none, expect: allowed}", "rejected: action: test has no action none"),
    ],
)
def test_a_failing_case_names_its_line_and_the_difference(run_steps, step, fault):
    result = run_steps(step)
    assert result.exit_code == 1
    assert f"line 4: {fault}" in result.stdout


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        ("{name: pay, arsg: {}, expect: blocked}", "did you mean args"),
        ("{name: pay, expct: blocked}", "tests nothing"),
        ("{name: pay, expect: denied}", "'ask' or 'blocked'"),
        ("{name: pay, expect: allowed, because: small}", "goes with expect: blocked"),
    ],
)
def test_a_malformed_case_is_an_error_and_never_a_pass(run_steps, step, problem):
    result = run_steps(step)
    assert (result.exit_code, result.stdout) == (2, "")
    assert problem in result.stderr


def test_a_case_can_approve_a_block(run_steps):
    steps = "{id: big, name: pay, args: {amount: 10}, expect: blocked}", "{type: approve, action: big, expect: allowed}"
    assert run_steps(*steps).exit_code == 0


@pytest.mark.parametrize("arguments", [[], ["--reset"], ["p.yaml", "--reset", "--world", "w"]])
def test_push_needs_either_a_file_or_a_world_to_reset(arguments):
    assert "give a FILE" in phigate("push", *arguments).stderr


def test_push_changes_a_running_gate_and_a_refused_policy_changes_nothing(connection, topics, start_worker, file):
    start_worker("--http", "off", env={"PHIGATE_OPERATOR_KEY": "key"})
    strict, lax = "epsilon: 0.1", "epsilon: 0.9"

    def push(*arguments, key="key"):
        return phigate("push", *arguments, "--broker", connection.broker, "--prefix", connection.prefix, key=key)

    def versions(round):
        probe = {"type": "action", "session": "s", "agent": "a", "name": "t"}
        topics.send(*({**probe, "world": world, "id": f"{world}{round}"} for world in "ab"))
        decisions = topics.decisions(f"a{round}", f"b{round}")
        return [decisions[f"{world}{round}"]["policyVersion"] for world in "ab"]

    assert "in force as the default" in push(file(strict)).stdout
    assert "sent for the world b" in push(file(lax), "--world", "b", "--wait", 0).stdout
    for refused in (push(file(lax), key=None), push(file(lax), key="other"), push(file("epsilon: 2"))):
        assert refused.exit_code == 2
    assert versions(1) == [parse_policy(strict).version, parse_policy(lax).version]
    assert push("--reset", "--world", "b").exit_code == 0
    assert versions(2) == [parse_policy(strict).version] * 2


def test_a_push_that_no_worker_reaches_is_not_called_a_success(connection, topics, file):
    topics.create()
    result = phigate("push", file("{}"), "--broker", connection.broker, "--prefix", connection.prefix, "--wait", 0.5)
    assert result.exit_code == 1
    assert "in the log, but is not confirmed" in result.stderr
