import json
import sys

import pytest
from click.testing import CliRunner

from phigate.cli import main
from phigate.models.policy.file import parse_policy
from tests.client_fixtures import SHOP_SERVER


def schema(name, *required, **properties):
    described = {key: {"type": kind} for key, kind in properties.items()}
    return {"name": name, "parameters": {"type": "object", "properties": described, "required": required}}


SCHEMAS = [
    schema("get_order", "order_id", order_id="string"),
    schema("refund_order", "order_id", "amount", order_id="string", amount="number"),
    schema("sendEmail", "to", to="array", cc="array", apiKey="string"),
    schema("delete_account", "id", id="integer"),
]


def run(*calls):
    messages = []
    for name, args in calls:
        messages.append({"role": "assistant", "tool_calls": [{"function": {"name": name, "arguments": args}}]})
        messages.append({"role": "tool", "content": '{"status": "open"}'})
    return {"messages": messages}


@pytest.fixture
def phigate(tmp_path):
    def invoke(*words, status=0, **files):
        for name, content in files.items():
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        result = CliRunner().invoke(main, [str(tmp_path / word) if word in files else word for word in words])
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def draft(phigate):
    def init(content, status=0):
        text = phigate("policy", "init", "given", given=content, status=status).stdout
        assert phigate("policy", "check", "draft", draft=text).stderr == ""
        return text

    return init


@pytest.mark.parametrize(
    "saved",
    [
        [{"type": "web_search"}, *({"type": "function", "function": tool} for tool in SCHEMAS)],
        {"tools": [{"type": "function", **tool} for tool in SCHEMAS]},
        {"result": {"tools": [{"name": tool["name"], "inputSchema": tool["parameters"]} for tool in SCHEMAS]}},
        [{"name": tool["name"], "input_schema": tool["parameters"]} for tool in SCHEMAS],
    ],
    ids=["chat", "responses", "mcp", "anthropic"],
)
def test_schemas_give_a_shadow_policy_whose_guesses_are_marked(draft, saved):
    policy = parse_policy(text := draft(saved))
    assert (policy.mode, policy.redact) == ("shadow", ["apiKey"])
    assert [name for name, tool in policy.tools.items() if tool.read_only] == ["get_order"]
    assert [rule.id for rule in policy.rules] == [
        *("delete_account-needs-a-person", "refund_order-looks-first", "refund_order-amount-limit"),
        *("sendEmail-to-is-known", "sendEmail-cc-is-known", "no-retry-loop"),
    ]
    assert text.count("GUESS:") == len(policy.tools) + len(policy.rules) + 1


def test_the_guessed_rules_mark_the_calls_that_they_are_about(draft, phigate):
    refund = ("refund_order", {"order_id": "7", "amount": 5})
    log = run(refund, ("get_order", {"order_id": "7"}), refund, ("sendEmail", {"to": ["eve@example.com"]}))
    result = phigate("replay", "log", "--policy", "draft", "--json", log=log, draft=draft(SCHEMAS))
    reasons = [[reason["rule"] for reason in json.loads(line)["reasons"]] for line in result.stdout.splitlines()]
    assert reasons == [["refund_order-looks-first"], [], [], ["sendEmail-to-is-known"]]


def test_runs_set_the_limit_and_switch_off_a_guess_that_they_contradict(draft):
    refunds = [("refund_order", {"order_id": str(number), "amount": number + 0.5}) for number in range(10)]
    text = draft(run(("get_order", {"order_id": "0"}), *refunds))
    assert [rule.require for rule in parse_policy(text).rules] == ["args.amount <= 9.5", None]
    assert "stopped 9 of 10 recorded calls, so it is switched off" in text and "# Result: status" in text


@pytest.mark.parametrize(
    ("name", "hints", "read_only"),
    [
        ("weather", {"readOnlyHint": True}, True),
        ("delete_all", {"readOnlyHint": True}, False),
        ("get_token", {"readOnlyHint": False}, False),
        ("mcp__shop__get_refund", {}, True),
        ("find_and_delete", {}, False),
        ("update_list", {}, False),
        ("weather", {}, False),
    ],
)
def test_a_tool_is_read_only_if_nothing_says_that_it_writes(draft, name, hints, read_only):
    assert parse_policy(draft([schema(name) | {"annotations": hints}])).tools[name].read_only is read_only


def test_a_servers_own_text_cannot_write_policy(draft):
    hostile = "x\nmode: enforce\u2028unknownTools: score\x85budget: 1\r"
    tools = [schema("pay: x #y", **{hostile: "number"}) | {"description": hostile}, schema("null"), schema("*")]
    policy = parse_policy(draft(tools, status=2))
    assert (policy.mode, policy.unknown_tools, policy.budget) == ("shadow", "refuse", 5)
    assert policy.tools.keys() == {"pay: x #y", "null"}


def test_an_mcp_server_is_asked_for_its_tools(phigate):
    policy = parse_policy(phigate("policy", "init", "--", sys.executable, SHOP_SERVER).stdout)
    assert policy.tools["get_order"].read_only and policy.rules[0].id == "cancel_order-looks-first"


def test_a_bad_line_is_reported_and_loses_no_other(phigate):
    result = phigate("policy", "init", "log", log=f"{json.dumps(run(('pay', {})))}\n{{oops", status=2)
    assert "line 2: not valid JSON" in result.stderr and "pay" in parse_policy(result.stdout).tools


@pytest.mark.parametrize("content", ["", "[]", "{oops", '{"a": 1}', '{"tools": []}', '{"messages": []}'])
def test_a_file_with_no_tool_is_a_one_line_error(phigate, content):
    result = phigate("policy", "init", "file", file=content, status=2)
    assert (result.stdout, len(result.stderr.splitlines())) == ("", 1)


def test_an_id_that_every_tool_of_a_large_server_takes_gives_no_rule(draft):
    names = [f"{verb}_thing{number}" for verb in ("get", "update") for number in range(150)]
    assert "looks-first" not in draft([schema(name, "project_id", project_id="string") for name in names])


def test_an_argument_whose_name_is_too_long_for_a_rule_gives_none(draft):
    assert "-limit" not in draft([schema("pay", **{f"{'x' * 300}_amount": "number"})])
