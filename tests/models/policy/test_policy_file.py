import pytest

from phigate.models.errors import PolicyError
from phigate.models.events import PolicyEvent
from phigate.models.policy.file import ENVIRONMENT, load_policy, parse_policy
from phigate.models.policy.model import Policy
from phigate.models.policy.presets import preset_text
from phigate.models.wire import encode_event, parse_event

POLICY = """\
mode: shadow
sources:
  monitor: 1.0
constraints:
  - id: no-cold-starts
    severity: high
    kind: service
    never: self.note == "é"
tools:
  deploy:
    lease: 10m
    reliesOn: [{entity: "service:${args.name}", attribute: owner, value: null}]
    effects:
      - {op: delete, entity: "service:${args.name}"}
"""


@pytest.fixture(autouse=True)
def no_overrides(monkeypatch):
    for variable in ENVIRONMENT:
        monkeypatch.delenv(variable, raising=False)


def error_of(text):
    with pytest.raises(PolicyError) as caught:
        parse_policy(text, "p.yaml")
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    "saved",
    [
        POLICY.encode("utf-8-sig"),
        POLICY.replace("\n", "\r\n").encode(),
        POLICY.replace("\n", "  \n\n").encode(),
        f"# ours\n---\n{POLICY}...\n".encode(),
        POLICY.replace("shadow", "Shadow").replace("high", "HIGH").replace("delete", "Delete").encode(),
        POLICY.replace("10m", "600").replace("1.0", '"1"').encode(),
        f"{POLICY}claimTypes:\n  # price: {{decay: 1}}\n".encode(),
    ],
    ids=["bom", "crlf", "blank lines", "markers", "letter case", "number spellings", "empty section"],
)
def test_a_file_means_the_same_however_it_is_saved(saved, tmp_path):
    (path := tmp_path / "policy.yaml").write_bytes(saved)
    assert load_policy(path).version == parse_policy(POLICY).version


def test_words_dates_and_keys_stay_as_they_are_typed():
    policy = parse_policy("sources: {no: 0.1, 007: 0.2}\nconstants: {a: no, b: on, c: 2024-05-15, d: {1: x, true: y}}")
    assert policy.sources == {"no": 0.1, "007": 0.2}
    assert policy.constants == {"a": "no", "b": "on", "c": "2024-05-15", "d": {"1": "x", "true": "y"}}


def test_signs_and_quoted_zeros_are_text():
    assert parse_policy("constants: {a: [=, '007', 0, 0.5]}").constants == {"a": ["=", "007", 0, 0.5]}


def test_yes_and_no_are_booleans_where_the_key_takes_one():
    tools = parse_policy("tools: {a: {readOnly: yes}, b: {readOnly: no}}").tools
    assert (tools["a"].read_only, tools["b"].read_only) == (True, False)


@pytest.mark.parametrize(
    ("right", "wrong", "line"),
    [("mode", "Mode", 1), ("constraints", "constriants", 4), ("severity", "severty", 6), ("reliesOn", "relies_on", 12)],
)
def test_a_misspelt_key_names_its_line_and_the_right_key(right, wrong, line):
    message = error_of(POLICY.replace(f"{right}:", f"{wrong}:"))
    assert message.startswith(f"p.yaml, line {line}: ")
    assert message.endswith(f"{wrong}: unknown key; did you mean {right}?")


@pytest.mark.parametrize("rule", ["! self.locked", "!self.locked", "!has(self.a) && self.b", "&x ! self.locked"])
def test_a_negation_is_never_lost_to_yamls_tags(rule):
    message = error_of(POLICY.replace('self.note == "é"', rule))
    assert "line 8" in message
    assert "single quotes" in message


def tool(text):
    return f"tools:\n  t:\n    {text}\n"


def effect(text):
    return tool(f"effects: [{text}]")


MISTAKES = [
    ("", "should be a mapping"),
    ("- a", "should be a mapping"),
    ("epsilon: 0.2\nepsilon: 0.9", "line 2: found duplicate key"),
    ("tools:\n  a: &a {}\n  b:\n    <<: *a\n    rules: []\n    rules: []", "line 6: found duplicate key 'rules'"),
    ("constants: {closed_zips: [10001, 02134]}", "line 1: YAML would drop the 0 of 02134"),
    ("```yaml\nbudget: 1\n```", "Markdown fence"),
    ("constraints:\n- id: a\n  severity: low\n  kind: k\n  sum:\n  atMost: 9", "line 5: constraints[0].sum: is blank"),
    (tool("reliesOn: [{entity: 'a:b', attribute: c, maxAge: }]"), "reliesOn[0].maxAge: is blank"),
    (tool("entities: {a: {entity: 'a:b', if: }}"), "entities.a.if: is blank"),
    ("epsilon: 0.2\n---\nbudget: 1", "line 2"),
    ("sources:\n\tmonitor: 1", "spaces, not tabs"),
    ("mode:\xa0shadow\nbudget: 1", "no-break spaces"),
    ("constraints: [{id: a, severity: low, kind: k, never: self.a == “b”}]", "curly quote"),
    ("epsilon: 60", "epsilon: should be less than or equal to 1"),
    ("epsilon: 0,6", "epsilon: should be a valid number"),
    ("epsilon: .nan", "epsilon"),
    ("epsilon: true", "should be a number"),
    ("epsilon:", "epsilon"),
    ("forkAfter: 3 weeks", "is not a duration"),
    ("constants: {a: .inf}", "constants"),
    ("constants: {[a]: 1}", "a key should be a name"),
    ("constants: &a {b: *a}", "holds itself"),
    ("constants: {a: !!python/object/apply:os.getcwd []}", "line 1"),
    ("mode: é".encode("latin-1"), "UTF-8"),
    ("constraints: [{id: a, severity: low, kind: k}]", "exactly one of never, must and atMost"),
    ("constraints: [{id: a, severity: low, kind: k, groupBy: self.team, atMost: 1}]", "write team, not self.team"),
    ("constraints: [{id: a, severity: low, kind: k, sum: self.cost, atMost: 1}]", "write cost, not self.cost"),
    ("constraints: [{id: a, severity: low, kind: k, never: 'slef.a'}]", "undeclared reference to 'slef"),
    ("constraints: [{id: a, severity: low, kind: k, never: '1 + 1'}]", "not true or false"),
    ("kinds: {k: {size: number}}\nconstraints: [{id: a, severity: low, kind: k, never: self.sise > 1}]", "mean size"),
    ("kinds: {k: {size: number}}\n" + tool('observes: [{entity: "k:1", attributes: {sise: 1}}]'), "mean size"),
    ("constants: {limit: 1}\n" + tool("let: {a: constants.limt}"), "did you mean limit"),
    (tool("rules: [{id: r, require: order.open}]"), "line 3: tools.t.rules[0].require"),
    (tool("rules: [{id: r, require: 'true', message: '${nothing}'}]"), "rules[0].message"),
    (tool("let: {a: b, b: '1'}"), "tools.t.let.a"),
    (tool("let: {args: '1'}"), "the name args is taken"),
    (tool("entities: {a: order}"), "should be an entity"),
    (tool("entities: {a: order:${args.id}}"), "single quotes"),
    (tool("entities: {a: 'order:${args.id'}"), "never closed"),
    (tool("{readOnly: true, effects: [{op: delete, entity: 'a:b'}]}"), "a read-only tool has no effects"),
    (effect("{op: remove, entity: 'a:b'}"), "'set', 'delete'"),
    (effect("{op: delet, entity: 'a:b'}"), "did you mean delete?"),
    (effect("{opp: delete, entity: 'a:b'}"), "did you mean op for opp?"),
    (effect("{op: set, entity: 'a:b', atributes: {a: 1}}"), "did you mean attributes"),
    (effect("{op: set, entity: 'a:b', attributes: args}"), "one ${...}"),
    (effect("{op: delete, entity: 'a:${item}'}"), "undeclared reference to 'item'"),
    (effect("{op: delete, entity: 'a:${result}'}"), "undeclared reference to 'result'"),
    (effect("{op: link, from: 'a:1', relation: requires, to: 'a:2', when: 'self.v == ${args.v}'}"), "cannot hold"),
    (effect("{op: link, from: 'a:1', relation: supports, to: 'a:2', when: self.v}"), "only REQUIRES"),
]


@pytest.mark.parametrize(("text", "expected"), MISTAKES)
def test_a_mistake_is_refused_with_its_cause(text, expected):
    assert expected in error_of(text)


@pytest.mark.parametrize("text", ["a:{args.id}", "a:{{ args.id }}", "a:$args.id", "a:args.id", "a:{session}-${agent}"])
def test_an_expression_with_no_dollar_and_braces_is_not_taken_for_text(text):
    assert "is plain text" in error_of(effect(f"{{op: delete, entity: '{text}'}}"))
    assert "is plain text" in error_of(effect(f"{{op: set, entity: 'a:b', attributes: {{c: '{text[2:]}'}}}}"))


@pytest.mark.parametrize("text", ["file:my-args.py", "host:agent.example", 'file:${"args.py"}', "a:${session}agent"])
def test_text_that_only_resembles_an_expression_can_be_written(text):
    assert parse_policy(effect(f"{{op: delete, entity: '{text}'}}")).tools["t"].effects[0].entity == text


def test_null_takes_back_a_key_that_was_merged_in():
    text = "constraints:\n- &a {id: a, severity: low, kind: k, sum: n, atMost: 9}\n- {<<: *a, id: b, sum: null}"
    assert [constraint.sum for constraint in parse_policy(text).constraints] == ["n", None]


def test_aliases_cannot_blow_a_small_file_up():
    levels = "".join(f"  l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]\n" for n in range(1, 12))
    assert "aliases expanded" in error_of(f"constants:\n  l0: &l0 [x]\n{levels}")


def test_a_missing_or_huge_file_is_refused_by_name(tmp_path):
    (tmp_path / "huge.yaml").write_bytes(b"#" * 2_000_000)
    for name, cause in (("absent.yaml", "No such file"), ("huge.yaml", "over the limit")):
        with pytest.raises(PolicyError, match=f"{name}: .*{cause}"):
            load_policy(tmp_path / name)


def test_environment_variables_win_over_the_file(monkeypatch):
    monkeypatch.setenv("ACTION_EPSILON", "0.25")
    monkeypatch.setenv("COHERENCE_LAMBDA_C", "4")
    policy = parse_policy("epsilon: 0.9\ncoherenceWeights: {constraints: 2, branch: 0}")
    assert (policy.epsilon, policy.coherence_weights.constraints, policy.coherence_weights.branch) == (0.25, 4, 0)


def test_a_bad_environment_variable_is_blamed_and_not_the_file(monkeypatch):
    monkeypatch.setenv("ACTION_BUDGET", "lots")
    assert error_of("budget: 1").startswith("ACTION_BUDGET: ")


def test_a_policy_keeps_its_meaning_through_the_log():
    policy = parse_policy(POLICY)
    arrived = parse_event(encode_event(PolicyEvent(world="*", id="p", policy=policy))).policy
    assert arrived.version == policy.version
    assert arrived.tools["deploy"].relies_on[0].value is None


def test_the_presets_lie_on_either_side_of_the_defaults():
    strict, lax = (parse_policy(preset_text(name)) for name in ("high-stakes", "exploratory"))
    assert strict.epsilon == 0.35 < Policy().epsilon < lax.epsilon
    assert strict.coherence_weights.constraints > Policy().coherence_weights.constraints


def test_a_name_misspelt_in_brackets_is_refused_in_a_file_and_still_loads_from_a_log():
    constraint = {"id": "a", "severity": "low", "kind": "k", "never": 'self["stauts"] == "down"'}
    stored = {"kinds": {"k": {"status": "string"}}, "constraints": [constraint]}
    assert error_of(repr(stored)).endswith("constraints[0]: k has no attribute stauts in kinds; did you mean status?")
    assert Policy.model_validate(stored).constraints[0].reads == {"stauts"}
