import json
from pathlib import Path

import pytest

from phigate.models.policy.file import review_policy
from phigate.models.policy.presets import PRESETS, preset_text

CONSTANTS = "constants: {window: 7d, patterns: [a, '('], limits: {daily: 1}}\n"


@pytest.fixture
def review(tmp_path):
    def run(text):
        (path := tmp_path / "p.yaml").write_text(text)
        return [[line.removeprefix(f"{path}, ") for line in lines] for lines in review_policy(path)[1:]]

    return run


def requiring(source):
    return f"{CONSTANTS}rules:\n  - id: r\n    tools: [t]\n    require: {json.dumps(source)}\n"


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("args.p.matches('^(?!private/)')", "no look-ahead"),
        ("matches(args.p, '*.env')", "path(p).matches"),
        ("args.l.all(p, p.matches('[a'))", "RE2"),
        ("constants.patterns.exists(p, args.p.matches(p))", "'(' can never work"),
        ("path(args.p).matches('*.{a,b')", "never closed"),
        ("args.ok || now - timestamp(args.t) < duration('1 day')", '"168h"'),
        ("duration(constants.window) > duration('1s')", "'7d' can never work"),
        ("now < timestamp('2030-01-31')", "T09:00:00Z"),
        ("now.getHours('Paris') < 9", "Europe/Paris"),
        ("args.n / 0 > 1", "by zero"),
        ("url(args.u).hostWithin('*.example.com')", "such as example.com"),
        ("size(sql(args.q, 'postgress').statements) == 1", "did you mean postgres?"),
        ("shell(args.c).comands.all(c, true)", "did you mean commands?"),
        ("shell(args.c).commands.filter(c, c.name == 'rm').all(c, size(c.flag) == 0)", "did you mean flags?"),
        ("shell(args.c).commands.name == 'ls'", "it is a list"),
        ("cel.bind(u, url(args.u), u.hostname == 'a')", "did you mean host?"),
        ("sql(args.q).statements.all(s, !(s.kind in ['DROP']))", "did you mean drop?"),
        ("shell(args.c).commands.all(c, !('force' in c.flags))", "did you mean --force?"),
        ("!('gitub' in secrets(args))", "did you mean github?"),
        ("!('rm' in shell(args.c).commands)", "compare one of the fields name, args"),
        ("sql(args.q).statements.all(s, s.tables != 'users')", "it is a list"),
        ("url(args.u).port != '22'", "it is a number"),
        ("shell(args.c).commands.all(c, c.name != 'git push')", "did you mean git?"),
        ("shell(args.c).commands.all(c, !(c.name in ['dd', '/bin/rm']))", "did you mean rm?"),
        ("url(args.u).host.hostWithin('example.com')", "call it on url(u)"),
        ("shell(args.c).writes.within('/app')", "call it on path(p)"),
        ("'args.role' == 'admin'", "reads no variable"),
        ("args.n > 10 && args.n <= 5", "can never be met"),
        ("args.ok && args.to == 'a' && args.to in ['b', 'c']", "can never be met"),
        ("has(args.a) && !has(args.a)", "can never be met"),
    ],
)
def test_a_rule_that_cannot_work_is_an_error_with_its_line_and_advice(review, source, advice):
    (error,), _ = review(requiring(source))
    assert error.startswith("line 5: rules[0].require: ")
    assert advice in error


@pytest.mark.parametrize(
    "source",
    [
        "false",
        "5 < args.n && args.n < 5.5 && args.n != 5.25",
        "args.n == null || args.n > 1",
        "args.a == 1 && args.b == 2",
        "url(args.u).port in [443, null] && secrets(args) == [] && path(args.p).name != 'my notes'",
        "shell(args.c).writes.all(file, file.within('/app')) && shell(args.c).opaque == false",
        "args.l.map(p, path(p)).all(p, p.matches('*.py'))",
        "args.n / 0.5 > constants.limits.daily && constants.limits.?weekly.orValue(true)",
        "timestamp(args.t).getHours('+01:00') < 9 && duration('1h30m') > duration(args.d)",
    ],
)
def test_a_sound_rule_has_no_finding(review, source):
    assert review(requiring(source)) == [[], []]


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("args.to != 'a' || args.to != 'b'", "always true"),
        ("shell(args.c).commands.all(c, !('--force' in c.args))", "options are in flags"),
        ("args.n < constants.limits.dialy", "did you mean daily?"),
    ],
)
def test_a_likely_slip_is_a_warning(review, source, advice):
    errors, (warning,) = review(requiring(source))
    assert not errors and advice in warning


def test_templates_and_let_values_are_checked_where_they_stand(review):
    errors, warnings = review(
        "tools:\n  t:\n    let: {script: shell(args.c)}\n    rules:\n      - {id: r, require: script.opake}\n"
        "    effects:\n      - {op: delete, entity: 'a:${int(\"x\")}'}\n"
        "      - {op: delete, entity: 'a:{context.user}'}\n"
    )
    assert [line.split(": ")[:2] for line in errors] == [
        ["line 5", "tools.t.rules[0].require"],
        ["line 7", "tools.t.effects[0].entity"],
    ]
    assert len(warnings) == 1 and warnings[0].startswith("line 8: warning: ")


@pytest.mark.parametrize(
    ("never", "warns"),
    [
        ("!(self.region in ['eu-1', 'eu-2'])", True),
        ("self.public && self['region'] != 'eu-1'", True),
        ("!self.region.startsWith('eu-')", True),
        ("self.region == false", True),
        ("!has(self.region) || self.region != 'eu-1'", False),
        ("self.region in ['us-1']", False),
        ("self.region == 'us-1' && self.size > 3", False),
        ("self.region != self.home", False),
    ],
)
def test_a_never_that_is_an_allow_list_gets_a_warning(review, never, warns):
    errors, warnings = review(f"constraints: [{{id: c, severity: critical, kind: k, never: {json.dumps(never)}}}]")
    assert not errors
    assert ["an entity with no region passes" in line and "must" in line for line in warnings] == [True] * warns


@pytest.mark.parametrize(
    ("policy", "advice"),
    [
        ("rules: [{id: a, tools: [x], after: [y]}, {id: b, tools: [y], after: [x]}]", "held back by b"),
        ("rules: [{id: a, tools: [x], after: [y]}, {id: b, tools: [y], require: false}]", "held back by b"),
        ("rules: [{id: a, tools: [x], after: [y]}, {id: b, tools: ['*'], notAfter: [y]}]", "b forbids"),
        ("tools: {pay: {}, verify: {}}\nrules: [{id: a, tools: [pay], after: [verfy]}]", "did you mean verify?"),
    ],
)
def test_a_rule_that_the_rest_of_the_policy_defeats_is_an_error(review, policy, advice):
    assert advice in review(policy)[0][0]


@pytest.mark.parametrize(
    ("policy", "advice"),
    [
        ("rules: [{id: a, tools: ['send_.*'], notAfter: [y]}]", "only * is special in send_.*"),
        ("rules: [{id: a, tools: [x], notAfter: ['read|fetch']}]", "only * is special in read|fetch"),
        ("rules: [{id: a, tools: [x], value: args.to, from: [User]}]", "did you mean user?"),
        ("tools: {'db_*': {readOnly: true}, 'db_drop*': {}}", "tools.db_drop*: is never used"),
    ],
)
def test_a_name_that_no_call_will_reach_is_a_warning(review, policy, advice):
    errors, (warning,) = review(policy)
    assert not errors and advice in warning


def test_a_chain_of_rules_is_no_cycle(review):
    assert review("rules: [{id: a, tools: [x], after: [y]}, {id: b, tools: [y], after: [x, z]}]") == [[], []]


def test_the_presets_and_examples_have_no_findings(review):
    examples = [path.read_text() for path in Path("examples").glob("*/policy.yaml")]
    assert examples
    for text in [*map(preset_text, PRESETS), *examples]:
        assert review(text) == [[], []]
