"""Looks behind a missing attribute for a worse error.

An entity that lacks an attribute does not match a constraint, while any other error is a violation. CEL reports only
the first error that it meets, so in `self.cpu > 8 || self.gpu > 1` a missing `cpu` would hide a `gpu` that is text.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from phigate.models.policy.cel.meter import TooCostly, current_meter
from phigate.models.policy.cel.program import NOT_A_BOOLEAN, EvalError, Program
from phigate.models.policy.cel.shortcuts import DEFERRED
from phigate.models.policy.cel.syntax import AND, CHOICE, OR, Loop, Name, Node, Operation, bind, children, selection
from phigate.models.policy.cel.values import as_variable

_VISIT = 5000


class _Place(NamedTuple):
    """Where a node stands: the names that loops and `cel.bind` have given around it, and the variables behind them."""

    bindings: tuple[tuple[str, Node], ...]
    variables: dict[str, Any]

    def with_name(self, name: str, value: Node) -> "_Place":
        return _Place((*self.bindings, (name, value)), self.variables)

    def with_value(self, name: str, value: Any) -> "_Place":
        variable = f"item{len(self.variables)}@"
        return _Place((*self.bindings, (name, Name(variable))), self.variables | {variable: as_variable(value)})

    def is_entity(self, node: Node) -> bool:
        if not isinstance(node, Name):
            return False
        return node.name == ".self" or (node.name == "self" and all(name != "self" for name, _ in self.bindings))


class Operands:
    """The parts of one rule over `self`, each of which can be run alone."""

    def __init__(self, root: Node) -> None:
        self._root = root
        self._programs: dict[Node, Program] = {}

    def hidden_error(self, values: Mapping[str, Any]) -> EvalError | None:
        """Given that the rule fails, a cause other than an attribute that the entity lacks."""
        try:
            return self._behind(self._root, _Place((), {"self": values}), None)
        except TooCostly as error:
            return EvalError(str(error))

    def _behind(self, node: Node, place: _Place, error: EvalError | None) -> EvalError | None:
        """Follows an error down to the nodes that fail although all their operands have values."""
        if isinstance(node, Name) or ((selected := selection(node)) and place.is_entity(selected[0])):
            return None
        inherited, joins_tests = False, isinstance(node, Operation) and node.function in (AND, OR)
        for operand, inner in self._operands(node, place):
            if (found := self._error(operand, inner, is_test=joins_tests)) is not None:
                inherited = True
                if found.missing is None:
                    return found
                if hidden := self._behind(operand, inner, found):
                    return hidden
        return None if inherited or error is None or isinstance(node, Loop) else EvalError(error.message)

    def _operands(self, node: Node, place: _Place) -> Iterator[tuple[Node, _Place]]:
        """Each operand that the node's value may depend on."""
        if isinstance(node, Loop):
            yield from self._steps(node, place)
            return
        operands = children(node)
        is_choice = isinstance(node, Operation) and node.function == CHOICE
        if is_choice and type(condition := self._program(operands[0], place).value(place.variables)) is bool:
            operands = (operands[1 if condition else 2],)
        yield from ((operand, place) for operand in operands)

    def _steps(self, loop: Loop, place: _Place) -> Iterator[tuple[Node, _Place]]:
        started = place.with_name(loop.accumulator, loop.start)
        if loop.is_binding:
            yield from ((loop.start, place), (loop.result, started))
            return
        yield loop.range, place
        items = self._program(loop.range, place).value(place.variables)
        if type(items) is list or type(items) is dict:
            for item in items if type(items) is list else sorted(items, key=str):
                yield loop.step, started.with_value(loop.variable, item)

    def _error(self, node: Node, place: _Place, *, is_test: bool) -> EvalError | None:
        current_meter().charge(_VISIT)
        program = self._program(node, place)
        try:
            value = program.shortcut(place.variables)
        except DEFERRED:
            value = program.interpret(place.variables, only_errors=not is_test)
        if isinstance(value, EvalError):
            return value
        return NOT_A_BOOLEAN if is_test and type(value) is not bool else None

    def _program(self, node: Node, place: _Place) -> Program:
        if node not in self._programs:
            tree = node
            for name, value in reversed(place.bindings):
                tree = bind(name, value, tree)
            self._programs[node] = Program(tree, tuple(place.variables), True)
        return self._programs[node]
