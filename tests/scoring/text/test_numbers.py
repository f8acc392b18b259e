import pytest

from phigate.scoring.text.numbers import find_numbers


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("It costs $1,250.50, or .5 of 2501.", [1250.5, 0.5, 2501]),
        ("Twelve, twenty-one and a dozen", [12, 21, 12]),
        ("two hundred and five thousand three hundred", [205_300]),
        ("seven and five", [7, 5]),
        ("half a dozen, three dozen, 2 dozen", [6, 36, 24]),
        ("1.5 million or $40k or 1e3", [1_500_000, 40_000, 1000]),
        ("3/4, 1 1/2, 2½, three quarters, half, two and a half", [0.75, 1.5, 2.5, 0.75, 0.5, 2.5]),
        ("60/3 and 1/0", [60, 3, 1, 0]),
        ("10-4 = 6 and 10 -4 but = -4, (-2) and -$3", [10, 4, 6, 10, 4, -4, -2, -3]),
        ("$2M, €1.5b, 3bn, but 2m of rope", [2e6, 1.5e9, 3e9, 2]),
        ("3x60 and 5kg", [3, 60, 5]),
        ("1,2,3 and 1,2345", [1, 2, 3, 1, 2345]),
        ("flight HAT123, card_77, v1.2.3, someone often", []),
        ("9" * 400, []),
    ],
)
def test_reads_numbers_as_people_write_them(text, values):
    assert [number.value for number in find_numbers(text)] == pytest.approx(values)


def test_gives_each_number_its_span_and_kind():
    text = "On the 3rd, ten percent of $40 was twice 2/3 of 15%."
    assert [(text[number.start : number.end], number.kind) for number in find_numbers(text)] == [
        ("3rd", "ordinal"),
        ("ten percent", "percent"),
        ("$40", "money"),
        ("twice", "multiple"),
        ("2/3", "fraction"),
        ("15%", "percent"),
    ]
