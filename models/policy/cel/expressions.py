"""CEL expressions: compiled once, and evaluated so that an error can never pass for an answer."""

import hashlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import orjson
from cel_expr_python import cel

from phigate.models import limits
from phigate.models.policy.cel.environment import environment, first_line
from phigate.models.policy.cel.functions import FUNCTIONS, implementation
from phigate.models.policy.cel.meter import Meter
from phigate.models.policy.cel.operands import Operands
from phigate.models.policy.cel.program import NOT_A_BOOLEAN, Program
from phigate.models.policy.cel.program import EvalError as EvalError
from phigate.models.policy.cel.protos import read_tree
from phigate.models.policy.cel.reads import Reads
from phigate.models.policy.cel.shortcuts import DEFERRED, is_metered
from phigate.models.policy.cel.spelling import hint
from phigate.models.policy.cel.syntax import Literal, Loop, Operation, walk

_TOO_DEEP = Operation("bool", (Literal("nested too deeply"),))
"""Stands in for a tree that cannot be read. It fails whenever it is run."""
_REMEMBERED_ANSWERS = 1024


@lru_cache(maxsize=4096)
def _compile(source: str, variables: tuple[str, ...], trusted: bool) -> tuple[Program, cel.Type]:
    """Shared, since a fleet's worlds and a policy's tools repeat the same rules."""
    try:
        checked = environment(variables, trusted).compile(source)
    except RuntimeError as error:
        problem = first_line(error)
        message = f"`{' '.join(source.split())}` is not valid CEL: {problem}{hint(source, problem, variables, trusted)}"
        raise ValueError(message) from None
    tree = read_tree(checked.serialize()) or _TOO_DEEP
    for node in walk(tree):
        if isinstance(node, Operation) and node.function in FUNCTIONS:
            implementation(node.function)  # imported now, so that no decision waits for it
    return Program(tree, variables, trusted), checked.return_type()


class Expression:
    """A CEL expression over the named variables. Raises ValueError if it does not compile."""

    def __init__(self, source: str, variables: tuple[str, ...], *, trusted: bool = True) -> None:
        if len(source) > limits.RULE_LENGTH:
            raise ValueError(f"a rule is at most {limits.RULE_LENGTH} characters")
        self.source = source
        self.program, self._type = _compile(source, variables, trusted)
        self.value = self.program.value
        """Gives the result on a map of the variables, as Python data or an EvalError. It may be a part of that map."""

    def __str__(self) -> str:
        return " ".join(self.source.split())

    def as_test(self) -> "Expression":
        """This expression, unless it can never give a boolean."""
        if self._type not in (cel.Type.BOOL, cel.Type.DYN):
            raise ValueError(f"`{self.source}` gives {self._type.name().lower()}, not true or false")
        return self

    def as_number(self) -> "Expression":
        """This expression, unless it can never give a number."""
        if self._type not in (cel.Type.INT, cel.Type.UINT, cel.Type.DOUBLE, cel.Type.DYN):
            raise ValueError(f"`{self.source}` gives {self._type.name().lower()}, not a number such as args.amount")
        return self

    def uses(self, variable: str) -> bool:
        """Whether it reads a variable at all."""
        return variable in self.program.reads

    def attributes(self, variable: str) -> tuple[frozenset[str], bool]:
        """The attributes that it names on `variable`, and whether it uses the variable in no other way."""
        reads = self.program.reads.get(variable) or Reads()
        return frozenset(reads.keys), not reads.whole

    def dotted(self, variable: str) -> frozenset[str]:
        """Those of its attributes that are written after a dot, and not as text in brackets."""
        reads = self.program.reads.get(variable) or Reads()
        return frozenset(name for name, part in reads.keys.items() if part.dotted)

    def test(self, data: Mapping[str, Any]) -> bool | EvalError:
        """True, False or an EvalError. Compare with `is`: an EvalError is truthy."""
        result = self.value(data)
        return result if result is True or result is False or isinstance(result, EvalError) else NOT_A_BOOLEAN


class Predicate:
    """A test of one entity, `self`. It remembers recent answers, since entities share values such as a status.

    Its answers are part of a world's state, so they depend on the entity alone: each has an allowance of its own.
    """

    def __init__(self, source: str, *, trusted: bool = True) -> None:
        self.expression = Expression(source, ("self",), trusted=trusted).as_test()
        self.source = source
        self.names, only_those = self.expression.attributes("self")
        self.reads = self.names if only_those else None
        """The only attributes that the answer depends on; None if it may depend on any."""
        self._order = sorted(self.names) if only_those else None
        program = self.expression.program
        self.loops = sum(isinstance(node, Loop) for node in walk(program.tree))
        self._shortcut = None if is_metered(program.tree) else program.shortcut
        self._work = limits.CONSTRAINT_WORK if trusted else limits.WHEN_WORK
        self._operands = Operands(program.tree) if trusted else None
        self._answers: dict[bytes, bool | EvalError] = {}

    def test(self, values: Mapping[str, Any]) -> bool | EvalError:
        """True, False or an EvalError, whose `missing` is set only if the entity itself lacks that attribute."""
        try:
            if self._shortcut and ((quick := self._shortcut({"self": values})) is True or quick is False):
                return quick
        except DEFERRED:
            pass
        if self._order is not None:
            values = {name: values[name] for name in self._order if name in values}
        key = hashlib.sha256(orjson.dumps(values)).digest()
        answer = self._answers.get(key)
        if answer is None:
            with Meter(self._work):
                answer = self._evaluate(values)
            if len(self._answers) >= _REMEMBERED_ANSWERS:
                self._answers.clear()
            self._answers[key] = answer
        return answer

    def _evaluate(self, values: Mapping[str, Any]) -> bool | EvalError:
        answer = self.expression.test({"self": values})
        if not isinstance(answer, EvalError) or answer.missing is None:
            return answer
        if answer.missing in values or answer.missing not in self.names:
            return EvalError(answer.message)
        # An agent's rule fails on every error alike, so there is nothing to tell apart.
        return (self._operands and self._operands.hidden_error(values)) or answer


@lru_cache(maxsize=1024)
def edge_condition(source: str) -> Predicate:
    """The `when` of a REQUIRES edge. It comes from agents, so it gets plain CEL and a tighter bound on its cost."""
    if len(source) <= limits.WHEN_LENGTH:
        condition = Predicate(source, trusted=False)
        if condition.loops <= limits.WHEN_LOOPS:
            return condition
    raise ValueError(f"is limited to {limits.WHEN_LENGTH} characters and {limits.WHEN_LOOPS} loops")
