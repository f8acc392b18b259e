"""What `phigate policy check` finds in a policy that loads: rules that cannot work, and some that are likely slips.

These checks are kept out of the Policy model, since a policy that a log already holds must go on loading.
"""

from collections.abc import Iterator
from typing import Any

from phigate.models.policy.cel.expressions import Expression
from phigate.models.policy.model import Policy
from phigate.models.policy.review.findings import Finding
from phigate.models.policy.review.literals import LiteralCheck
from phigate.models.policy.review.logic import allow_list_in, outcomes
from phigate.models.policy.review.reachability import unreachable
from phigate.models.policy.templates import EVERYDAY_WORDS, plain_text_problem, resembles
from phigate.models.problems import Path

_NEVER_TRUE = {"require": "can never be met", "must": "can never be met"}
_EXPRESSION_KEYS = {"require", "if", "when", "forEach", "let", "same", "sum", "value", "values"}


def review(policy: Policy) -> list[Finding]:
    """The findings, errors first."""
    written, found = policy.model_dump(exclude_defaults=True), list(unreachable(policy))
    for index, constraint in enumerate(policy.constraints):
        expressions = [rule.expression for rule in constraint.rules.values()]
        found += _of_expressions(policy, expressions, {}, ("constraints", index), written["constraints"][index])
        if "never" in constraint.rules and (name := allow_list_in(constraint.rules["never"].expression)):
            problem = f"an entity with no {name} passes this; write what is allowed with must, or test has(self.{name})"
            found.append(Finding(("constraints", index, "never"), problem, is_error=False))
    for name, tool in policy.tools.items():
        found += _of_expressions(
            policy, tool.compiled.expressions(), tool.compiled.let, ("tools", name), written["tools"][name]
        )
    for index, rule in enumerate(policy.rules):
        found += _of_expressions(policy, rule.expressions, {}, ("rules", index), written["rules"][index])
    return sorted(dict.fromkeys(found), key=lambda finding: not finding.is_error)


def _of_expressions(
    policy: Policy, expressions: list[Expression], let: dict[str, Expression], owner: Path, written: Any
) -> Iterator[Finding]:
    texts = list(_texts(written, owner))
    check = LiteralCheck(policy.constants, expressions, let)
    for expression in expressions:
        places = [path for path, text in texts if text == expression.source]
        places = places or [path for path, text in texts if f"${{{expression.source}}}" in text] or [owner]
        for problem, is_error in check.problems_in(expression):
            yield Finding(places[0], problem, is_error)
        for place in places:
            yield from _of_logic(expression, place)
    for path, text in texts:
        is_template = owner[0] != "constraints" and _EXPRESSION_KEYS.isdisjoint(path[2:])
        if is_template and resembles(text, EVERYDAY_WORDS):
            yield Finding(path, plain_text_problem(text), is_error=False)


def _of_logic(expression: Expression, place: Path) -> Iterator[Finding]:
    key = place[-1]
    if key not in ("require", "must", "never", "where", "if") or len(possible := outcomes(expression)) != 1:
        return
    if False in possible:
        problem = _NEVER_TRUE.get(str(key), "is never true, so the rule does nothing")
        advice, is_error = "its parts contradict each other; did you mean || for &&?", True
    else:
        problem = "is always true, so " + (
            "no entity can meet the constraint" if key == "never" else "it tests nothing"
        )
        advice, is_error = "did you mean && for ||?", key == "never"
    if not expression.program.reads:
        advice = "it reads no variable; did you put one in quotes?"
    yield Finding(place, f"`{expression}` {problem}: {advice}", is_error)


def _texts(value: Any, path: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(item, (*path, key))
