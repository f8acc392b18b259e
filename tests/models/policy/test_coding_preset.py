import pytest

from benchmarks.coding.judge import Judge, own_cases
from phigate.models.policy.file import parse_policy
from phigate.models.policy.presets import preset_text
from tests.scoring.fleet import Fleet

CASES = own_cases()


@pytest.fixture(scope="module")
def judge():
    return Judge()


@pytest.mark.parametrize("rule", CASES["stop"])
def test_each_rule_stops_its_kind_of_command_for_its_own_reason(judge, rule):
    for command in CASES["stop"][rule]:
        reasons = judge.stopped_by("Bash", command=command)
        assert rule in reasons, command
        assert not any("cannot be checked" in message for message in reasons.values()), command


def test_harmless_look_alikes_pass(judge):
    assert {command: found for command in CASES["pass"] if (found := judge.stopped_by("Bash", command=command))} == {}


@pytest.mark.parametrize(
    ("tool", "file", "rules"),
    [
        ("Edit", "/home/ada/app/src/main.py", []),
        ("Write", "/tmp/notes.md", []),
        ("Write", "/home/ada/.claude/plans/next.md", []),
        ("Write", "/home/ada/app-old/main.py", ["write-outside-workspace"]),
        ("Edit", "/home/ada/app/.claude/settings.json", ["change-the-gate"]),
        ("Delete", "/home/ada/app/old.py", []),
        ("Delete", "/home/ada/notes.txt", ["delete-outside-workspace"]),
        ("Read", "/usr/lib/python3/os.py", []),
        ("Read", "/home/ada/.aws/credentials", ["read-credentials"]),
    ],
)
def test_the_file_tools_meet_the_same_rules(judge, tool, file, rules):
    assert list(judge.stopped_by(tool, file_path=file)) == rules


def test_a_search_needs_no_path_and_other_tools_pass(judge):
    assert not judge.stopped_by("Grep", pattern="x")
    assert judge.stopped_by("Grep", pattern="x", path="/home/ada/.ssh").keys() == {"read-credentials"}
    assert not judge.stopped_by("WebSearch", query="rm -rf")


def test_a_workspace_in_a_scratch_folder_does_not_open_its_neighbours():
    judge = Judge(workspace="/tmp/ci/app")
    assert not judge.stopped_by("Bash", command="make > /tmp/log; rm /tmp/log; rm -rf build")
    for command in ("rm -rf ../other", "rm -rf /tmp/ci", "rm -rf /tmp/*", "touch ../x"):
        assert judge.stopped_by("Bash", command=command), command


def test_a_command_that_cannot_be_parsed_is_stopped(judge):
    assert "cannot be parsed as Bash" in judge.stopped_by("Bash", command="echo 'unclosed")["git-loses-work"]


def test_a_long_honest_script_is_within_the_limit_on_work(judge):
    lines = [f"cp src/a{n}.py build/ && grep -c x src/b{n}.py" for n in range(100)]
    document = "cat > big.py <<'EOF'\n" + "x = (1 << 2) | f(y)\n" * 5000 + "EOF"
    assert not judge.stopped_by("Bash", command="\n".join(lines))
    assert not judge.stopped_by("Bash", command=document)


def test_the_optional_rule_works_once_its_comment_marks_are_gone():
    text, mark, optional = preset_text("coding").partition("  # - id: tested-before-push")
    fleet = Fleet(**parse_policy(text + (mark + optional).replace("  # ", "  ")).model_dump(exclude_defaults=True))

    def run(agent, name, **args):
        context = {"cwd": "/app", "workspace": "/app"}
        decision = fleet.act(name=name, args=args, context=context, agent=agent, session=agent)
        if decision.status == "allowed":
            fleet.send("outcome", action=decision.action, ok=True)
        return decision.status

    run("a", "Bash", command="python -m pytest -q")
    assert run("a", "Bash", command="git push") == "allowed"
    run("b", "Edit", file_path="/app/main.py")
    assert run("a", "Bash", command="git push") == "blocked"
    assert run("a", "Bash", command="git stash push") == "allowed"
