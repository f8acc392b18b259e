import pytest

from phigate import analyze

SWEETS = "A jar has 48 sweets. Mia eats half and then 4 more. How many are left?"


def flags(text):
    return [(flag.type, flag.severity) for flag in analyze(text, original_question=SWEETS).flags]


@pytest.mark.parametrize(
    "first_step",
    [
        "Half is 48 / 2 = **HALF**.",
        "**Half is 48 / 2 = HALF.**",
        "### Find half\n\\[\n48 \\div 2 = HALF\n\\]",
        r"Half is \( \frac{48}{2} = HALF \).",
        r"Half is $48 \times \frac{1}{2} = \boxed{HALF}$.",
        r"$$48 \text{ sweets} \div 2 = HALF \text{ sweets}$$",
        "| Eaten | Left |\n|---|---|\n| half | 48 ÷ 2 = **HALF** |",
        "\\begin{align*}\n\\text{Half} &= 48 \\div 2 \\\\\n&= HALF\n\\end{align*}",
    ],
)
def test_a_sum_in_markdown_or_latex_is_flagged_only_if_it_is_wrong(first_step):
    right, wrong = (f"{first_step.replace('HALF', str(n))}\n\nThen {n} - 4 = {n - 4} are left." for n in (24, 26))
    assert flags(right) == []
    assert ("numeric_error", "critical") in flags(wrong)


def test_a_displayed_formula_is_one_step_however_many_lines_it_has():
    assert ("numeric_error", "critical") in flags("\\[\n48 \\div 2\n= 26\n\\]\nThen 26 - 4 = 22 are left.")


def test_a_thin_space_groups_thousands():
    assert [len(analyze(rf"Each gets \(\frac{{1\,200}}{{4}} = {n}\).").flags) for n in (300, 350)] == [0, 1]


@pytest.mark.parametrize("tags", ["<think> </think>", "<scratchpad> </scratchpad>", "[THINK] [/THINK]"])
def test_an_answer_may_sum_up_its_thinking(tags):
    start, end = tags.split()
    steps = "Mia eats half, so 48 / 2 = 24 are left.\n\nThen she eats 4 more, so 24 - 4 = 20."
    assert flags(f"{start}\n{steps}\n{end}\n\n{steps}") == []
    assert ("circular_return", "high") in flags(f"{steps}\n\n{steps}")


def test_code_and_logs_are_not_prose():
    quoted = "```python\nassert 2 + 2 = 5\n\n# the disk is full\n```\nERROR: the disk is not full\n`1 + 1 = 3` fails."
    assert analyze(f"The test reads:\n{quoted}").flags == []
