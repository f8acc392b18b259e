import random

from phigate.models.policy.cel.expressions import Expression
from phigate.models.policy.cel.shortcuts import DEFERRED

NUMBERS = [0, 1, -1, 2, 2.0, 0.1, 0.5, -0.0, 19.99, 2**53 + 1, 2**64 - 1, -(2**63)]
VALUES = [*NUMBERS, True, False, None, "", "a", "aB", "É", [], [1, 2.0], ["a", "b"], [True, None], {}, {"a": 1}]
LITERALS = ["0", "1", "2.0", "-1", "0.2", '"a"', '""', '"a && b"', "true", "null", "1u", '["a", 1]', "[]", 'b"a"']
OPERATORS = ["==", "!=", "<", "<=", ">", ">=", "&&", "||", "+", "-", "*", "/", "in"]
FORMS = [
    "!({})",
    "size({})",
    "({})[{}]",
    "({}).startsWith({})",
    "({}).matches({})",
    "({}).contains({})",
    "({}).lowerAscii()",
    "double({})",
    "({} ? {} : {})",
    "[{}, {}]",
    "has(({}).a)",
    "({}).?a.orValue({})",
    "({}).exists(v, v == {})",
    "({}).all(v, v < {})",
    "({}).exists_one(v, v != {})",
    "({}).map(v, v + {})",
    "({}).filter(v, v != {})",
    "({}).sum()",
    "cel.bind(v, {}, v == {})",
]


def random_source(rng, depth):
    if not depth:
        return rng.choice(["self.x", "self.y", 'self["x"]', f"dyn({rng.choice(LITERALS)})"][: rng.choice([3, 4])])
    parts = [random_source(rng, rng.randrange(depth)) for _ in range(3)]
    if rng.random() < 0.5:
        return rng.choice(FORMS).format(*parts)
    return f"({parts[0]} {rng.choice(OPERATORS)} {rng.choice([parts[1], rng.choice(LITERALS)])})"


def test_a_shortcut_only_ever_gives_the_value_that_cel_gives():
    rng, answered = random.Random(1), 0
    for _ in range(500):
        try:
            program = Expression(source := random_source(rng, rng.randint(1, 3)), ("self",)).program
        except ValueError:
            continue
        for _ in range(60):
            data = {"self": {name: rng.choice(VALUES) for name in "xy" if rng.random() < 0.95}}
            try:
                quick = program.shortcut(data)
            except DEFERRED:
                continue
            answered += 1
            assert repr(quick) == repr(program.interpret(data)), (source, data)
    assert answered > 2000
