import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phigate.scoring.text.numbers import find_numbers
from phigate.scoring.text.reasoning.equations import find_equations


def is_wrong(text):
    return any(equation.is_wrong() for equation in find_equations(text, find_numbers(text)))


@pytest.mark.parametrize(
    "text",
    [
        "25 bars * 40 grams/bar = 1000 grams",
        "$1,200 x 3 = $3,600",
        "20% of 50 = 10",
        "18 / 24 = 75%",
        "10 / 3 = 3.33, and 10 / 3 = 4 boxes",
        "3 + 4 = 7 * 2 = 14",
        "2 * 30 minutes = 1 hour",
        "4 * 7 = 28 dozen",
        "2(3 + 4) = 14",
        "(that is, 5 + 2 = 7)",
        "2x + 3 + 1 = 10",
        "n + 3 + 1 = 10",
        "2^3 + 1 = 9",
        "9:30 + 2 = 11:30",
        "5 pm - 9 am = 8 hours",
        "17 % 5 = 2",
        "17 / 5 = 3 remainder 2",
        "5 / 0 = 0",
        "5 + 2 != 9",
        "cost of 2 tickets = 5 + 7",
        "12 / 3/4 = 16",
        "(8 + -2 * 7) = (8 + (-14)) = -6",
    ],
)
def test_sound_or_unreadable_arithmetic_is_not_called_wrong(text):
    assert not is_wrong(text)


@pytest.mark.parametrize(
    "text",
    [
        "25 bars * 40 grams/bar = 1100 grams",
        "So 7 x 8 = 54.",
        "seven plus five equals thirteen",
        "We know 17 + 25 is 43.",
        "12 times 12 is 124",
        "20% of 50 = 15",
        "$0.10 + $0.20 = $0.40",
        "13 = 3 * 4",
        "(-9 + 1 + -1) = (-9 + -1)",
        "(5 + 2 = 8)",
        "3 \\times 4 = 13",
    ],
)
def test_wrong_arithmetic_is_caught(text):
    assert is_wrong(text)


EXPRESSIONS = st.recursive(
    st.integers(-99, 99).map(lambda value: (str(value), value)),
    lambda inner: st.tuples(inner, st.sampled_from("+-*"), inner).map(
        lambda t: (
            f"({t[0][0]} {t[1]} {t[2][0]})",
            {"+": t[0][1] + t[2][1], "-": t[0][1] - t[2][1], "*": t[0][1] * t[2][1]}[t[1]],
        )
    ),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(EXPRESSIONS)
def test_agrees_with_integer_arithmetic(expression):
    text, value = expression
    assert not is_wrong(f"So 1 + {text} = {value + 1}.")
    assert is_wrong(f"So 1 + {text} = {value + 2}.")
