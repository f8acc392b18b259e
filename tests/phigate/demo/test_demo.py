import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.kafka_fixtures import wait_until
from tests.phigate.web.gates import Http


@pytest.fixture
def start_demo(tmp_path):
    """The demo in a process group of its own, as a shell starts it. It must leave no file and no process."""
    started = []

    def start(*options):
        command, env = [sys.executable, "-m", "phigate", "demo", *options], {**os.environ, "TMPDIR": str(tmp_path)}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, cwd=tmp_path, env=env, encoding="utf-8", process_group=0, **pipes))
        return started[-1]

    yield start
    for demo in started:
        demo.kill()
        demo.communicate()
    assert list(tmp_path.glob("*phigate*")) == []
    running = subprocess.run(["ps", "-A", "-ww", "-o", "args"], capture_output=True, text=True, check=True).stdout
    assert str(Path(tmp_path, "phigate-demo-")) not in running


def test_the_demo_tells_its_story_in_one_screenful_and_ends(start_demo):
    demo = start_demo()
    output, errors = demo.communicate()
    assert demo.returncode == 0, errors
    assert "Traceback" not in errors
    scenes = re.split(r"(?m)^\d\. ", output)[1:]
    assert [re.findall(r"(?m)^  (allowed|blocked)  R [\d.]+  Φ [\d.]+", scene) for scene in scenes] == [
        ["allowed", "blocked"],
        ["blocked", "allowed"],
        ["blocked", "allowed"],
        ["allowed", "blocked"],
        ["blocked", "allowed"],
        ["allowed", "blocked", "allowed"],
    ]
    assert "and 3 more" in scenes[0]
    causes = ["one-active-deployment", "rival:kettle", "database:orders", "goal", "service:checkout", "deploy-51"]
    for scene, cause in zip(scenes, causes, strict=True):
        assert cause in re.search(r"(?m)^ {11}.*", scene)[0]
    assert len(output.splitlines()) <= 30


def test_a_kept_demo_serves_its_dashboard_until_ctrl_c(start_demo):
    demo = start_demo("--keep")
    address = next(line for line in demo.stdout if line.startswith("Dashboard: "))
    gate = Http(address.split()[1])
    assert "<title>phigate</title>" in gate.get("/").body
    wait_until(lambda: gate.read("decisions", world="shop")[0]["agent"] == "scaler", "the fleet to work on")
    os.killpg(demo.pid, signal.SIGINT)
    _, errors = demo.communicate()
    assert demo.returncode == 0, errors
    assert "Traceback" not in errors


def test_ctrl_c_while_kafka_starts_leaves_nothing(start_demo, tmp_path):
    demo = start_demo()
    wait_until(lambda: list(tmp_path.glob("*/kafka/kafka.log")), "Kafka to be launched")
    os.killpg(demo.pid, signal.SIGINT)
    output, errors = demo.communicate()
    assert "Traceback" not in errors
    assert "Dashboard" not in output
