import pytest

from phigate.models.policy.cel.expressions import EvalError, Expression, Predicate, edge_condition
from phigate.models.policy.templates import Template


@pytest.mark.parametrize(
    "rule",
    [
        "self.cpu > 8 || self.gpu > 1",
        "(self.cpu > 8 || self.gpu > 1) // the quota",
        "(self.cpu > 8 || self.gpu > 1) == true",
        "true ? (self.cpu > 8 || self.gpu > 1) : false",
        "self.cpu > 8 ? true : self.gpu > 1",
        "!(self['cpu'] <= 8 && self['gpu'] <= 1)",
        "[self.cpu > 8, self.gpu > 1].exists(over, over)",
        "[1, 2].exists(n, self.cpu > n || self.gpu > n)",
        "cel.bind(cpu, self.cpu, cpu > 8 || self.gpu > 1)",
        "cel.bind(most, 1, [0].all(self, self == 0) && (.self.cpu > 8 || .self.gpu > most))",
        'self.cpu > 8 || self.note == """ || """ || self.gpu > 1',
    ],
)
def test_a_missing_attribute_never_hides_a_value_of_the_wrong_type(rule):
    wrong = Predicate(rule).test({"gpu": "999", "note": ""})
    assert isinstance(wrong, EvalError) and wrong.missing is None
    assert Predicate(rule).test({"gpu": 0, "note": ""}).missing == "cpu"


def test_a_missing_attribute_never_hides_a_flag_that_is_no_boolean():
    assert Predicate("self.locked && self.modified").test({"modified": "yes"}).missing is None


@pytest.mark.parametrize(
    ("rule", "names", "only_those"),
    [
        ('self.url == "http://self.example.com"', {"url"}, True),
        ("self.a // and self.b\n && self['c-d'] && self.?e.orValue(true)", {"a", "c-d", "e"}, True),
        ("has(self.a) && 'b' in self", {"a", "b"}, True),
        ("self.items.all(self, self.price > 0)", {"items"}, True),
        ("self.a.self.b", {"a"}, True),
        ("self[self.key]", {"key"}, False),
        ("size(self) > 3", set(), False),
    ],
)
def test_attributes_come_from_the_tree_and_not_from_the_text(rule, names, only_those):
    assert Expression(rule, ("self",)).attributes("self") == (names, only_those)


def test_only_real_loops_count_against_a_links_limit():
    assert edge_condition('self.a == "all( map( filter(" // exists(').test({"a": ""}) is False
    with pytest.raises(ValueError, match="2 loops"):
        edge_condition("self.l.all (a, self.l.all // x\n (b, self.l.all(c, true)))")


@pytest.mark.parametrize(
    ("rule", "holds"),
    [
        ("args.price - 5 >= 14.99", True),
        ("args.price - args.five >= 15.0", False),
        ("0.1 + 0.2 <= 0.3", True),
        ("args.price * 3 == 59.97", True),
        ("math.abs(args.price - 5.0) == 14.99", True),
        ("[0.1, 0.2].sum() == 0.3", True),
        ("1.1 / 0.1 == 11.0", True),
        ("1.0 / 3.0 * 3.0 == 1.0", True),
        ("0.1 + 0.2 < 0.30000000001", True),
        ("args.five * 1.2 <= 6 && args.price + 0.01 == 20", True),
        ("19.99 - 5 >= 15", False),
        ("7 / 2 == 3", True),
    ],
)
def test_money_adds_up_as_it_is_written(rule, holds):
    expression, data = Expression(rule, ("args",)), {"args": {"price": 19.99, "five": 5}}
    assert expression.test(data) is expression.program.interpret(data) is holds


def test_the_longest_sum_that_compiles_also_runs():
    source = " + ".join(["math.abs(args.a)"] * 25)
    assert Expression(source, ("args",)).value({"args": {"a": 0.1}}) == 2.5
    source = "args.a" + " + (args.a" * 25 + " + math.abs(args.a)" + ")" * 25
    assert Expression(source, ("args",)).value({"args": {"a": 0.1}}) == 2.7


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("${args.a}}", "1}"),
        ('{"a": ${args.a}}', '{"a": 1}'),
        ("${'}${'}-${args.a}", "}${-1"),
        ("${{'a': {'b': args.a}}}", {"a": {"b": 1}}),
        ("${'{'}${args.a}", "{1"),
    ],
)
def test_a_hole_ends_where_its_expression_does(text, filled):
    assert Template(text, ("args",)).fill({"args": {"a": 1}}) == filled


@pytest.mark.parametrize(
    ("source", "meant"),
    [
        ("arg.a", "args"),
        ("amount > 1", "args.amount"),
        ("shel(args.a).opaque", "shell"),
        ("path(args.a).withn('/')", "within"),
        ("args.a.startswith('x')", "startsWith"),
        ("len(args.a) > 1", "size"),
        ("args.a and args.b", "&&"),
        ("args.a = 1", "=="),
    ],
)
def test_a_misspelling_gets_a_suggestion(source, meant):
    with pytest.raises(ValueError) as caught:
        Expression(source, ("args",))
    assert str(caught.value).endswith(f"did you mean {meant}?")
