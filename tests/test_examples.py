import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from phigate.cli import main
from phigate.replay import run_events

EXAMPLES = Path(__file__).parent.parent / "examples"
FOLDERS = sorted(path.parent for path in EXAMPLES.glob("*/cases.yaml"))


def phigate(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def replay(folder, *options):
    runs = folder / "runs.jsonl"
    data = [runs, "--format", "openai"] if runs.exists() else [folder / "events.jsonl"]
    return phigate("replay", *data, "--policy", folder / "policy.yaml", *options)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_an_example_passes_its_cases(folder):
    assert phigate("policy", "test", folder / "policy.yaml", folder / "cases.yaml").endswith(" 0 failed\n")


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_an_example_replays_as_its_folder_says(folder):
    assert replay(folder) == (folder / "expected.txt").read_text(encoding="utf-8")


def test_runs_get_the_same_decisions_through_kafka(topics, start_worker):
    folder = EXAMPLES / "airline"
    replayed = {decision["action"]: decision for decision in map(json.loads, replay(folder, "--json").splitlines())}
    start_worker("--http", "off", policy=folder / "policy.yaml")
    runs = map(json.loads, (folder / "runs.jsonl").read_bytes().splitlines())
    topics.send(*(event for run in runs for event in run_events(run)))
    for action, decision in topics.decisions(*replayed).items():
        assert decision | {"at": None} == replayed[action] | {"at": None}
