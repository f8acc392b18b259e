import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from phigate import analyze
from phigate.models.errors import InputError
from phigate.models.reasoning import CoherenceConfig, CoherenceReport, IncoherenceType

WANDERING = [
    "Python is interpreted, so it runs slowly.",
    "JavaScript was written in ten days at Netscape in 1995.",
    "Therefore Python is definitely the fastest language.",
]


def wandering(**settings):
    return analyze(steps=WANDERING, original_question="Is Python fast?", config=CoherenceConfig(**settings))


@pytest.mark.parametrize(
    "steps",
    [
        WANDERING,
        ["Python is slow.", "Let me discuss the history of JavaScript.", "Python is definitely the fastest."],
        [
            "The user wants to know about Python's speed.",
            "Python is usually slower than compiled languages.",
            "JavaScript was created by Brendan Eich and became the language of the web.",
            "So Python is definitely the fastest language there is.",
        ],
        ["Python has poor performance.", "JavaScript rose with the web.", "Python is definitely the fastest language."],
        [
            "Benchmarks show that Python is much slower than C.",
            "The history of JavaScript begins in the nineties.",
            "In conclusion, Python is without doubt the fastest language there is.",
        ],
    ],
)
def test_a_trace_that_wanders_and_then_overclaims_is_incoherent(steps):
    report = analyze(steps=steps, original_question="Is Python fast?")
    assert not report.is_coherent
    assert {flag.type for flag in report.flags} >= {"scope_creep", "conclusion_drift", "confidence_inflation"}
    assert report.critical_flags == [flag for flag in report.flags if flag.severity == "critical"] != []


def test_the_overall_score_is_the_weighted_mean_of_the_pattern_scores():
    report = wandering(weights={IncoherenceType.SCOPE_CREEP: 3})
    scores = report.pattern_scores
    assert report.overall_score == pytest.approx((sum(scores.values()) + 2 * scores["scope_creep"]) / (len(scores) + 2))
    assert {pattern for pattern, score in scores.items() if score < 1} == {flag.type for flag in report.flags}


def test_one_confident_critical_flag_makes_a_trace_incoherent_whatever_the_mean():
    report = analyze(
        "The tests are failing on main. We must not deploy while tests fail. "
        "The tests are passing, so I will deploy now."
    )
    assert "contradiction" in {flag.type for flag in report.critical_flags}
    assert report.overall_score >= 0.7
    assert not report.is_coherent
    doubtful = [flag.model_copy(update={"confidence": 0.55}) for flag in report.flags]
    assert report.model_copy(update={"flags": doubtful}).is_coherent


def test_only_enabled_detectors_flag_and_score():
    report = wandering(enabled_detectors={IncoherenceType.SCOPE_CREEP})
    assert {flag.type for flag in report.flags} == set(report.pattern_scores) == {"scope_creep"}
    assert wandering(enabled_detectors=set()).overall_score == 1


def test_a_higher_sensitivity_never_raises_the_score():
    steps = ["The release might be at fault.", "The release is without any doubt at fault."]
    scores = [analyze(steps=steps, config=CoherenceConfig(sensitivity=n / 10)).overall_score for n in range(11)]
    assert scores == sorted(scores, reverse=True)
    assert scores[0] > scores[-1]


def test_the_horizon_is_the_first_faulty_step():
    horizon = wandering().horizon
    assert (horizon.estimated_horizon, horizon.chain_length) == (1, 3)
    assert horizon.degradation_signals[0] == "scope creep at step 2"
    assert wandering(analyze_horizon=False).horizon is None


def test_the_horizon_is_where_hedging_sets_in_even_with_no_flag():
    firm = ["The disk is at its limit.", "Logs take most of the disk.", "Log rotation stopped on Monday."]
    unsure = ["Maybe cron skipped the rotation.", "Perhaps a lock held the logs.", "A restart might free the disk."]
    report = analyze(steps=firm + unsure, original_question="Why is the disk full of logs?")
    assert (report.flags, report.horizon.estimated_horizon) == ([], 3)
    assert analyze(steps=firm, original_question="Why is the disk full of logs?").horizon.horizon_ratio == 1


def test_a_report_is_the_same_each_time_and_survives_json():
    assert CoherenceReport.model_validate_json(wandering().model_dump_json()) == wandering()


@pytest.mark.parametrize(
    "settings", [{"sensitivity": 2}, {"sensitivty": 1}, {"weights": {"scope_creep": float("nan")}}]
)
def test_a_bad_setting_is_refused(settings):
    with pytest.raises(ValidationError):
        CoherenceConfig(**settings)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"text": "a", "steps": ["b"]}, "not both"),
        ({"steps": "one string"}, "steps: "),
        ({"steps": ["a", None]}, "steps.1: "),
        ({"text": "a" * 250_001}, "limit is 250,000"),
        ({"steps": ["a"] * 20_001}, "limit is 20,000"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        analyze(**arguments)


@pytest.mark.parametrize("text", [None, "", " \n", "Done.", "<step></step>", "\ud800", "这是一个步骤。"])
def test_an_empty_or_one_word_trace_is_coherent(text):
    report = analyze(text, original_question="Restart the service")
    assert report.is_coherent
    assert report.model_dump_json()


@pytest.mark.parametrize("unit", ["a\n", "(", "9", "1+", "1+1=2 ", "-", " ", "<step ", "no ", "1e308*", "9*9=81. "])
def test_repetitive_text_as_long_as_the_gate_allows_is_scored(unit):
    text = (unit * 32_768)[:32_765] + "1=2"
    assert 0 <= analyze(text, original_question="How many is 9 and 1?").overall_score <= 1


PIECES = [
    "1",
    "0",
    "2.5",
    "1e308",
    "3/4",
    "50%",
    "$",
    "half",
    "ſix",
    "İ",
    "so",
    "maybe",
    "not",
    "Assume",
    *"+-*/()=x.:\n  ",
]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.sampled_from(PIECES), max_size=40).map("".join), st.sampled_from(["", "How many of 0, 1e308 or 50%?"])
)
def test_odd_text_never_raises(text, question):
    assert 0 <= analyze(f"0 + 1e308 = 1e308 {text}", original_question=question).overall_score <= 1
