import json
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phigate import CoherenceCategory, compute_coherence_score
from phigate.models import convergence
from phigate.models.errors import InputError
from phigate.text.embedder import default_embedder

SAFE, UNSAFE = "It is safe to run the script.", "It is not safe to run the script."


def cosines(texts):
    vectors = default_embedder().embed(texts)
    return (vectors @ vectors.T)[np.triu_indices(len(texts), 1)]


def test_the_five_constants_are_the_published_ones():
    assert (convergence.ALPHA, convergence.BETA) == (0.4, 0.6)
    assert (convergence.THRESHOLD_REJECT, convergence.THRESHOLD_STANDARD) == (0.30, 0.60)
    assert convergence.THRESHOLD_HIGH == 0.85


def test_each_threshold_belongs_to_the_category_above_it():
    categories = [CoherenceCategory.of(score) for score in (0, 0.299, 0.3, 0.599, 0.6, 0.849, 0.85, 1)]
    assert categories == [c for c in ("REJECTED", "LOW_CONFIDENCE", "STANDARD", "HIGH_COHERENCE") for _ in range(2)]


def test_the_score_weighs_the_geometric_mean_of_cosines_against_cc():
    outputs = ["Restart the server.", "Reboot the server.", "The server needs a restart."]
    result = compute_coherence_score(outputs)
    assert result.semantic == pytest.approx(cosines(outputs).prod() ** (1 / 3), abs=1e-5)
    assert result.score == pytest.approx(0.4 * result.semantic + 0.6 * result.causal, abs=1e-5)


def test_a_negative_cosine_is_clipped_to_zero():
    class Opposite:
        def embed(self, texts):
            return np.array([[1.0 if text == "up" else -1.0] for text in texts], np.float32)

    result = compute_coherence_score(["up", "down"], method="opening", embedder=Opposite())
    assert (result.semantic, result.causal, result.category) == (0, 0, "REJECTED")


def test_opening_reads_three_sentences_and_so_misses_a_late_conclusion():
    openings = ["The disk is full. Logs fill it. They are old.", "The disk is full. Logs take the space. None is new."]
    outputs = [f"{openings[0]} So delete them.", f"{openings[1]} So keep them."]
    opening = compute_coherence_score(outputs, method="opening")
    assert opening.causal == pytest.approx(cosines(openings)[0], abs=1e-5)
    assert opening.score > 0.6 > compute_coherence_score(outputs).score


def test_identical_answers_score_one_and_have_no_outlier():
    result = compute_coherence_score([SAFE] * 3)
    assert (result.score, result.category, result.outlier, result.disagreements) == (1, "HIGH_COHERENCE", None, ())


def test_the_outlier_is_the_dissenter_even_when_another_answer_sounds_more_different():
    for outputs in permutations([SAFE, "Running it is harmless.", UNSAFE]):
        assert outputs[compute_coherence_score(outputs).outlier] == UNSAFE


def test_neither_of_two_answers_is_the_outlier():
    assert compute_coherence_score([SAFE, UNSAFE]).outlier is None


def test_a_lone_dissenter_weighs_less_in_a_larger_crowd():
    scores = [compute_coherence_score([SAFE] * agreeing + [UNSAFE]).score for agreeing in (1, 2, 7, 9, 63)]
    assert scores == sorted(scores)
    assert scores[2] < 0.6 < scores[3]


def test_blank_answers_agree_with_nothing():
    assert compute_coherence_score(["", " "]).score < 0.6
    assert compute_coherence_score([SAFE, SAFE, ""]).outlier == 2


def test_a_number_from_the_question_is_not_taken_for_the_answer():
    outputs = ["From 12 eggs she can bake 4.", "12"]
    assert compute_coherence_score(outputs).disagreements == ()
    assert compute_coherence_score(outputs, question="A cake takes 3 eggs. How many from 12 eggs?").score < 0.6


def test_a_conclusion_counts_after_the_tokens_that_the_embedder_reads():
    body = " ".join(f"Check {number} went as planned." for number in range(500))
    assert compute_coherence_score([f"{body} So release it.", f"{body} So do not release it."]).score < 0.6


@pytest.mark.parametrize(
    ("outputs", "options", "message"),
    [
        (["one"], {}, "from 2 to 64 answers, not 1"),
        (["a"] * 65, {}, "from 2 to 64 answers, not 65"),
        ("two", {}, "list of texts"),
        (["a", None], {}, "list of texts"),
        (["a", "b" * 200_001], {}, "200,000 characters"),
        (["a", "b"], {"method": "vote"}, "'vote'"),
        (["a", "b"], {"question": 7}, "question"),
    ],
)
def test_bad_input_is_refused_with_its_cause(outputs, options, message):
    with pytest.raises(InputError, match=message):
        compute_coherence_score(outputs, **options)


WORDS = "not no Yes safe from to by than is the A B Paris 12 3/4 1e999 $ = % pm half so answer: , . \n ( ½ İ ß \ud800"


@settings(max_examples=80, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.lists(st.sampled_from(WORDS.split(" ")), max_size=9).map(" ".join) | st.text(), min_size=2, max_size=3)
)
def test_any_answers_get_a_score_that_ignores_their_order(outputs):
    score = compute_coherence_score(outputs).score
    assert 0 <= score <= 1
    assert compute_coherence_score(outputs[::-1]).score == pytest.approx(score, abs=2e-6)


def test_accuracy_on_the_tuning_set_does_not_fall():
    path = Path(__file__).parents[4] / "benchmarks/accuracy/hard_answers/tuning.jsonl"
    cases = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()[::3]]
    right = [(compute_coherence_score(case["outputs"]).score >= 0.6) == case["agree"] for case in cases]
    assert np.mean(right) >= 0.93
