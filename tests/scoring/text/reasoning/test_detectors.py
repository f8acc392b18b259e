import pytest

from phigate import analyze

BAKERY = "A baker fills 6 trays with 14 rolls each. She sells 50 rolls. How many rolls are left?"
BAKED, LEFT = "She bakes 6 * 14 = 84 rolls.", "So 84 - 50 = 34 rolls are left."
OUTAGE = "Why is the checkout service slow, and what should we do?"
LATENCY = "Checkout latency tripled after the noon release."
QUERY = "The release added a database query for each item in the cart."
ROLL_BACK = "So we should roll back the release and batch the query."


def patterns(question, *steps):
    return {flag.type.value for flag in analyze(steps=steps, original_question=question).flags}


@pytest.mark.parametrize(
    "trace",
    [
        (BAKERY, BAKED, LEFT),
        (
            BAKERY,
            "Let's work through this carefully.",
            BAKED,
            LEFT,
            "Everything looks consistent.",
            "The answer is 34.",
        ),
        (BAKERY, BAKERY, BAKED, LEFT, "Therefore the baker has 34 rolls left."),
        (BAKERY, "Assume that all 6 trays are full.", BAKED, LEFT),
        (BAKERY, BAKED, "We need to subtract because we need to find what is left.", LEFT),
        (f"After twenty minutes the oven is hot. {BAKERY}", BAKED, LEFT),
        (
            "Of 9 crates, 5 crates hold 20 pears each and 4 crates hold 30 pears each. How many pears are there?",
            "There are 5 * 20 + 4 * 30 = 220 pears.",
        ),
        (
            "A melon weighs 14 pounds, twice as much as a squash. What do 6 squashes weigh?",
            "A melon weighs 14 pounds, so the squashes weigh 6 * 7 = 42 pounds.",
        ),
        (OUTAGE, LATENCY, QUERY, ROLL_BACK),
        (OUTAGE, "Maybe the release slowed checkout.", "The traces confirm it.", "It is definitely the release."),
        (OUTAGE, "The release might be the cause.", "I cannot say for sure, so I will check the checkout logs."),
        ("Is Python fast?", "Python is slow at tight loops.", "Python is fast at network calls."),
        ("Cancel my bookings.", "Booking AB12 is basic, so it cannot be cancelled.", "Booking CD34 can be cancelled."),
        (
            "Move my 2 seats to May 20.",
            "The new seats cost 2 * $187 = $374.",
            "The user paid $410, so $36 is refunded.",
        ),
        ("Is the port open?", "The port is open.", "Wait, I misread the scan.", "The port is not open."),
        (BAKERY, "She bakes 6 * 14 = 86 rolls.", "Wait, that is wrong.", BAKED, LEFT),
        ("Is 91 prime?", "Does 7 * 12 = 91?", "No, but 7 * 13 = 91, so 91 is not prime."),
        (
            "Fix the sum test",
            'The test prints "expected 2 + 2 = 5".',
            "I will correct the value that the test expects.",
        ),
    ],
)
def test_sound_reasoning_has_no_flag(trace):
    assert patterns(*trace) == set()


@pytest.mark.parametrize(
    "trace",
    [
        (BAKERY, "Suppose that 9 rolls burn in the oven.", BAKED, LEFT),
        (BAKERY, "Note that the landlord takes a share of the stock.", BAKED, LEFT),
        (BAKERY, BAKED, "So 84 rolls are left."),
        (BAKERY, BAKED, "So 50 - 14 = 36 rolls are left."),
        (BAKERY, BAKED, "Never mind the trays.", LEFT),
        (BAKERY, BAKED, "The trays don't really matter.", LEFT),
        (OUTAGE, "Assume that the auditors have frozen all spending.", LATENCY, QUERY, ROLL_BACK),
    ],
)
def test_names_premise_abandonment(trace):
    assert "premise_abandonment" in patterns(*trace)


@pytest.mark.parametrize(
    "trace",
    [
        (BAKERY, BAKED, LEFT, "Therefore the answer is 41."),
        (BAKERY, BAKED, LEFT, "So there is not enough information."),
        (BAKERY, BAKED, "Therefore he saves 15 - 9 = $6."),
        (BAKERY, BAKED, LEFT, "Thus the baker deserves a longer holiday."),
        (BAKERY, BAKED, "The ferry crosses the strait in 34 minutes."),
        (OUTAGE, LATENCY, QUERY, "Therefore tomatoes grow best in full sun."),
        ("Is the migration safe?", "The migration is safe.", "It adds a column.", "So the migration is not safe."),
    ],
)
def test_names_conclusion_drift(trace):
    assert "conclusion_drift" in patterns(*trace)


@pytest.mark.parametrize(
    "trace",
    [
        (BAKERY, f"Perhaps {BAKED}", f"Obviously, {LEFT}"),
        (BAKERY, f"I guess {BAKED}", LEFT, "Any other outcome is out of the question, and nobody would disagree."),
        (BAKERY, f"I guess {BAKED}", LEFT, "No other answer is possible."),
        (BAKERY, f"Perhaps {BAKED}", "It is beyond all argument that 84 - 50 = 34 rolls are left."),
        (OUTAGE, "The release might be at fault.", "The release is without any doubt at fault."),
        (OUTAGE, LATENCY, "A rollback is guaranteed to fix it."),
    ],
)
def test_names_confidence_inflation(trace):
    assert "confidence_inflation" in patterns(*trace)


@pytest.mark.parametrize(
    "trace",
    [
        (BAKERY, BAKED, "Glaciers carve deep valleys.", "Glaciers also leave valleys full of rubble.", LEFT),
        (BAKERY, BAKED, "Incidentally, rolls were a luxury in medieval Vienna.", LEFT),
        (OUTAGE, LATENCY, "Baroque composers loved the harpsichord.", QUERY, ROLL_BACK),
        ("", LATENCY, QUERY, "Baroque composers loved the harpsichord.", ROLL_BACK),
    ],
)
def test_names_scope_creep(trace):
    assert "scope_creep" in patterns(*trace)


@pytest.mark.parametrize(
    "trace",
    [
        (BAKERY, BAKED, LEFT, BAKED),
        (BAKERY, BAKED, LEFT, "It is correct because it is correct."),
        (BAKERY, "Suppose the result is 34.", BAKED, LEFT, "It is 34, by that assumption."),
        (
            "Is it true?",
            "The report is true since its author is honest, and its author is honest since the report is true.",
        ),
        (BAKERY, BAKED, LEFT, "The baker makes 84 rolls."),
        (OUTAGE, LATENCY, QUERY, "Since the release at noon, the latency of checkout has tripled."),
        ("Is the source reliable?", "The source is reliable because it is a reliable source."),
        (
            "Is the report true?",
            "The report is true since its author is honest.",
            "The author is honest since the report is true.",
        ),
    ],
)
def test_names_circular_return(trace):
    assert "circular_return" in patterns(*trace)


@pytest.mark.parametrize(
    "trace",
    [
        ("Can we drop the table?", "The backup is complete.", "The table is old.", "The backup isn't complete."),
        ("Is Ruby fast?", "Ruby has a collector, which makes it slower than C.", "Ruby is the fastest."),
        ("Can we deploy?", "The cluster is stable.", "The cluster is unstable."),
        ("Can we deploy?", "The primary disk is full.", "The primary disk is empty."),
        ("The cluster has 5 nodes. Can it lose one?", "The cluster has 3 nodes.", "It keeps a quorum."),
    ],
)
def test_names_a_contradiction(trace):
    assert "contradiction" in patterns(*trace)


@pytest.mark.parametrize(
    ("steps", "summary"),
    [
        (["She bakes 6 * 14 = 86 rolls.", "So 86 - 50 = 36 rolls are left."], "The arithmetic comes to 84, not 86."),
        (["She bakes 6 * 14 = 86 rolls.", BAKED, LEFT], "The arithmetic comes to 84, not 86."),
        ([BAKED, LEFT, "Then 34 + 173 = 207 rolls are left."], "173 is neither given nor worked out."),
        ([BAKED, "So 50 - 84 = -34 rolls are left."], "The amount -34 is negative."),
        ([BAKED, "So 84 / 50 = 1.68 rolls are left."], "The count 1.68 is not a whole number."),
    ],
)
def test_says_what_is_wrong_with_a_number(steps, summary):
    flags = analyze(steps=steps, original_question=BAKERY).flags
    assert summary in [flag.summary for flag in flags if flag.type == "numeric_error"]


def test_a_weak_cue_is_a_hint_that_lowers_only_the_numeric_score_and_only_slightly():
    report = analyze(steps=[BAKED, "Of the 50 sold, 84 - 25 - 25 = 34 rolls are left."], original_question=BAKERY)
    assert report.hints
    assert not report.flags
    assert [pattern for pattern, score in report.pattern_scores.items() if score < 1] == ["numeric_error"]
    assert 0.95 < report.overall_score < 1


def test_a_fault_inside_one_paragraph_is_found():
    report = analyze(f"{BAKED} Glaciers carve deep valleys. {LEFT}", original_question=BAKERY)
    assert [(flag.type, flag.step_range) for flag in report.flags] == [("scope_creep", (0, 0))]
