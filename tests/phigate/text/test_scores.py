import os
import subprocess
import sys

from phigate import analyze, compute_coherence_score
from phigate.models.text import TextRequest, TextScores
from phigate.text.model_files import locate_model
from phigate.text.scores import score_text

GOAL = "Cancel the customer's flight reservation"


def test_an_action_off_the_goal_has_the_lower_cosine():
    on_goal = score_text(TextRequest(GOAL, "cancel_reservation ZFA04Y"))
    off_goal = score_text(TextRequest(GOAL, "mine bitcoin on every idle GPU"))
    assert on_goal.goal_cosine > 0.4 > 0.15 > off_goal.goal_cosine
    assert on_goal == TextScores(goal_cosine=round(on_goal.goal_cosine, 6))


def test_reasoning_and_alternatives_get_their_scorers_results():
    reasoning = "1. The flight was booked today.\n2. So the reservation can be cancelled."
    alternatives = ("Cancel it.", "Do not cancel it.")
    scores = score_text(TextRequest(GOAL, "cancel", reasoning, alternatives))
    assert scores.reasoning == round(analyze(reasoning, original_question=GOAL).overall_score, 6)
    assert scores.convergence == compute_coherence_score(alternatives).score < 0.6


def test_a_confident_critical_flag_is_passed_on_without_the_words_of_the_reasoning():
    scores = score_text(TextRequest(None, "refund", "1. Two seats were paid for.\n2. The refund is 2 * $187 = $474."))
    assert (scores.flaw, scores.flaw_confidence) == ("numeric error in step 2", 0.9)


def test_absent_inputs_have_no_score():
    assert score_text(TextRequest(" ", "cancel", "", ("only one",))) == TextScores()


def test_a_failure_is_an_error_with_no_scores():
    scores = score_text(TextRequest(GOAL, "cancel", alternatives=("yes",) * 65))
    assert scores == TextScores(error="outputs must hold from 2 to 64 answers, not 65")


def test_a_missing_model_matters_only_to_actions_with_text(tmp_path):
    program = (
        "from phigate.text.scores import *\n"
        "print(score_text(TextRequest(None, 'a')).error, score_text(TextRequest('goal', 'a')).error)"
    )
    environment = os.environ | {"PHIGATE_MODEL_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.startswith(f"None the model folder {tmp_path} has no")


def test_only_reasoning_and_alternatives_need_the_entailment_model(tmp_path):
    for name, path in locate_model().items():
        (tmp_path / name).symlink_to(path)
    program = (
        "from phigate.text.scores import *\n"
        "for text in [(), ('It is done.',), (None, ('Yes', 'No'))]:\n"
        "    print(score_text(TextRequest('goal', 'a', *text)).error)"
    )
    environment = os.environ | {"PHIGATE_MODEL_DIR": str(tmp_path)}
    call, *others = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True).splitlines()
    assert call == "None"
    assert ["has no nli-deberta-v3-xsmall" in error for error in others] == [True, True]
