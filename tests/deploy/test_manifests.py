"""Holds the deployment files and their docs against the program. deploy/validate checks their formats."""

import re
from pathlib import Path

import click
import pytest
from prometheus_client.parser import text_string_to_metric_families
from ruamel.yaml import YAML

from phigate.cli import main
from phigate.models.policy.file import load_policy
from phigate.streams.kafka import Topics

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
OPERATIONS = ROOT / "docs" / "operations.md"


def documents(pattern):
    return [document for path in DEPLOY.glob(pattern) for document in YAML(typ="safe").load_all(path)]


def resources(kind):
    return [document for document in documents("kubernetes/*.yaml") if document.get("kind") == kind]


def command(name):
    return main.get_command(click.Context(main), name)


WORKLOADS = [*resources("StatefulSet"), *resources("Deployment")]
CONTAINERS = {d["metadata"]["name"]: d["spec"]["template"]["spec"]["containers"][0] for d in WORKLOADS}
SERVICES = [service for service in documents("compose.yaml")[0]["services"].values() if service["image"] == "phigate"]
RULES = documents("prometheus/rules.yaml")[0]["groups"][0]["rules"]


@pytest.mark.parametrize("args", [*(c["args"] for c in CONTAINERS.values()), *(s["command"] for s in SERVICES)])
def test_each_command_line_parses(args, monkeypatch):
    monkeypatch.setenv("PHIGATE_WEBHOOK", "http://127.0.0.1")
    assert command(args[0]).make_context(args[0], args[1:]).params["log_format"] == "json"


def test_every_variable_is_one_that_the_program_reads():
    read = {option.envvar for name in ("worker", "alerts") for option in command(name).params}
    source = "".join(
        path.read_text() for top in ("phigate", "scoring", "streams") for path in (ROOT / top).rglob("*.py")
    )
    read |= set(re.findall(r'environ\.get\("(\w+)"', source))
    for path in [*DEPLOY.rglob("*.yaml"), DEPLOY / "Dockerfile", OPERATIONS, ROOT / "docs" / "deployment.md"]:
        assert set(re.findall(r"PHIGATE_[A-Z_]+", path.read_text())) <= read, path


@pytest.mark.parametrize(("name", "page"), [("worker", "operations.md"), ("alerts", "alerts.md")])
def test_every_option_is_documented(name, page):
    text = OPERATIONS.read_text() + (ROOT / "docs" / page).read_text()
    assert [option.opts[0] for option in command(name).params if f"`{option.opts[0]}" not in text] == []


def test_the_scaler_watches_the_workers_group_and_starts_no_more_workers_than_partitions():
    [scaled] = resources("ScaledObject")
    trigger = scaled["spec"]["triggers"][0]["metadata"]
    assert (trigger["consumerGroup"], trigger["topic"]) == (Topics().group, Topics().events)
    worker = CONTAINERS[scaled["spec"]["scaleTargetRef"]["name"]]
    assert f"--partitions={scaled['spec']['maxReplicaCount']}" in worker["args"]


def test_the_workers_pods_are_scraped_as_the_job_that_the_rules_select():
    [monitor] = resources("PodMonitor")
    pods = [d["spec"]["template"]["metadata"]["labels"] for d in WORKLOADS]
    [scraped] = [labels for labels in pods if monitor["spec"]["selector"]["matchLabels"].items() <= labels.items()]
    assert scraped["job"] == scraped[monitor["spec"]["jobLabel"]] == "phigate"


def test_the_starting_policy_enforces():
    assert load_policy(DEPLOY / "kubernetes" / "policy.yaml").mode == "enforce"


def test_every_rule_has_a_row_in_the_runbook():
    assert [rule["alert"] for rule in RULES if f"| `{rule['alert']}`" not in OPERATIONS.read_text()] == []


def test_a_worker_serves_the_probes_and_every_series_that_the_rules_and_docs_name(start_worker):
    worker = start_worker("--http=0")
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert worker.request(CONTAINERS["phigate-worker"][probe]["httpGet"]["path"])[0] == 200
    families = list(text_string_to_metric_families(worker.request("/metrics")[1]))
    samples = [sample for family in families for sample in family.samples]
    selectors = [found for rule in RULES for found in re.findall(r"(phigate_\w+)(?:\{(.*?)\})?", rule["expr"])]
    assert selectors
    for name, matchers in selectors:
        labels = dict(re.findall(r'(\w+)="(.*?)"', matchers))
        assert labels.pop("job") == "phigate"
        assert any(s.name == name and labels.items() <= s.labels.items() for s in samples), (name, labels)
    served = {family.name + ("_total" if family.type == "counter" else "") for family in families}
    assert set(re.findall(r"`(phigate_\w+)", OPERATIONS.read_text())) <= served
