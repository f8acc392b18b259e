import pytest

from phigate.models.policy.cel.expressions import EvalError, Expression, Predicate, edge_condition
from phigate.models.policy.cel.meter import Meter

LARGE = {"l": [0] * 2000, "few": [0] * 500, "s": "a" * 200_000, "short": "a" * 3000}
COSTLY = [
    r'self.l.all(x, !self.s.matches("\\pL{100}"))',
    "size(self.l.map(x, self.s + self.s + self.s + self.s)) > 0",
    "self.l.all(x, !self.s.contains(self.short + 'b'))",
    "self.l.all(x, !(1 in self.l) && !(2 in self.l) && !(3 in self.l) && !(4 in self.l))",
]
COSTLY_WITH_EXTENSIONS = [
    "size(lists.range(9000).map(x, x)) > 0",
    "self.few.all(x, self.l.sum() == 0)",
    "size(self.s.replace('a', self.s)) > 0",
    "size(self.s.split('').map(c, self.s).join()) > 0",
    "size(self.l.map(x, lists.range(1000000))) > 0",
    "size(secrets(self.few.map(x, self.s))) > 0",
    "cel.bind(a, self.l + self.l, size(a.map(x, a).flatten()) > 0)",
]


@pytest.mark.parametrize("rule", COSTLY + COSTLY_WITH_EXTENSIONS)
def test_costly_work_is_refused_before_it_starts(rule):
    answers = [Predicate(rule).test(LARGE), Expression(rule, ("self",)).test({"self": LARGE})]
    for answer in answers + ([edge_condition(rule).test(LARGE)] if rule in COSTLY else []):
        assert isinstance(answer, EvalError) and answer.missing is None
        assert "limit" in answer.message or "too large" in answer.message


@pytest.mark.parametrize(
    "rule",
    [
        "self.l.all(x, x == 0)",
        "self.s.matches('^a+$')",
        "self.s.lowerAscii().contains('aa')",
        "self.few.map(x, x * 0.5).sum() == 0",
        "self.few.all(x, x in self.l)",
        "size(self.l.filter(x, x == 0).map(x, x + 1)) == 2000",
        "size(secrets(self)) == 0",
    ],
)
def test_honest_work_on_the_same_input_is_done(rule):
    assert Expression(rule, ("self",)).test({"self": LARGE}) is True


def test_an_expression_pays_for_no_part_that_it_does_not_read():
    def work(args):
        with Meter() as meter:
            assert Expression("args['state'].trim() == 'ON'", ("args",)).test({"args": args}) is True
        return meter.limit - meter.left

    assert work({"state": "ON"}) == work({"state": "ON", "unread": "x" * 2_000_000})


def test_the_expressions_of_one_event_share_its_allowance():
    rule = Expression("self.l.all(x, x == 0)", ("self",))
    with Meter():
        answers = [rule.test({"self": LARGE}) for _ in range(100)]
    assert answers[0] is True
    assert "the event's rules do too much" in answers[-1].message


def test_a_constraints_answer_does_not_depend_on_what_the_event_has_spent():
    with Meter(0):
        assert Predicate("self.few.all(x, x == 0)").test(LARGE) is True


def test_ten_thousand_loop_steps_are_the_limit_by_either_route():
    rule = Expression("self.all(a, self.all(b, true))", ("self",))
    assert rule.test({"self": [0] * 90}) is True
    assert isinstance(rule.test({"self": [0] * 110}), EvalError)
