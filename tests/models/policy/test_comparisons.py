import random

from phigate.models.policy.cel.comparisons import all_hold, comparisons_in
from phigate.models.policy.cel.expressions import Expression

VALUES = [
    0,
    1,
    -1,
    2,
    2.0,
    0.1,
    0.5,
    -0.0,
    2**53 + 1,
    2**64 - 1,
    -(2**63),
    True,
    False,
    None,
    "",
    "a",
    "a\0",
    "é",
    [],
    {},
]
LITERALS = ["0", "1", "2", "2.0", "-1", "0.1", "0.50", "999999999", '"a"', "'a'", '""', '"a && b"', "true", "1u", "010"]


def random_rule(rng):
    def part():
        name = rng.choice("xy")
        compared = f"self.{name} {rng.choice(['==', '!=', '<', '<=', '>', '>='])} {rng.choice(LITERALS)}"
        return rng.choice([f"self.{name}", f"!self.{name}", compared, compared, compared])

    return rng.choice([" && ", "&&", " && ", " || "]).join(part() for _ in range(rng.randint(1, 2)))


def test_a_shortcut_only_ever_gives_the_answer_that_cel_gives():
    rng, answered = random.Random(1), 0
    for _ in range(400):
        source = random_rule(rng)
        if (comparisons := comparisons_in(source)) is None:
            continue
        expression = Expression(source, ("self",))
        for _ in range(60):
            values = {name: rng.choice(VALUES) for name in "xy" if name in source and rng.random() < 0.95}
            if (answer := all_hold(comparisons, values)) is not None:
                answered += 1
                assert answer is expression.test({"self": values}), (source, values)
    assert answered > 1500
