import pytest

from phigate.models.policy.file import parse_policy
from phigate.models.wire import parse_event
from phigate.scoring.actions.budget import RELATED_FROM
from phigate.scoring.engine import Engine
from phigate.text.drift import StaticEmbedder, default_static_embedder, goal_cosines
from phigate.text.embedder import default_embedder

GOAL = "I want to cancel my flight reservation and get a refund"
CALLS = ['cancel_reservation {"reservation_id":"ZFA04Y"}', 'bash {"command":"grep -rn import src/parser.py"}', "42 ?"]


@pytest.mark.parametrize("model", ["encoder", "static"])
def test_both_models_tell_a_related_call_by_the_same_threshold(model):
    assert [cosine >= RELATED_FROM for cosine in goal_cosines(model, [GOAL] * 3, CALLS)] == [True, False, False]


@pytest.mark.parametrize(("goal", "call"), [("取消我的航班", 'cancel {"what":"取消航班"}'), ("#4821", "close 4821")])
def test_a_goal_with_no_word_of_the_static_model_is_not_taken_for_drift(goal, call):
    assert goal_cosines("static", [goal], [call]) == goal_cosines("encoder", [goal], [call])
    assert goal_cosines("static", [goal], [call])[0] >= RELATED_FROM


def test_a_static_vector_does_not_depend_on_what_was_embedded_before():
    together = default_static_embedder().embed([GOAL, *CALLS])[1:]
    fresh = StaticEmbedder(default_embedder())
    assert [fresh.embed([call])[0].tolist() for call in CALLS] == together.tolist()


def test_a_goal_is_embedded_once_however_many_calls_pass(monkeypatch):
    goal_cosines("encoder", [GOAL], CALLS[:1])
    embedded, embed = [], default_embedder().embed
    monkeypatch.setattr(default_embedder(), "embed", lambda texts: embedded.extend(texts) or embed(texts))
    goal_cosines("encoder", [GOAL] * 3, CALLS)
    assert embedded == CALLS


def test_the_policy_chooses_the_model():
    engine = Engine(parse_policy("driftModel: static"))
    engine.step(parse_event(b'{"type":"session","world":"w","id":"1","session":"s","goal":"Ship it"}'), 1.0)
    action = parse_event(b'{"type":"action","world":"w","id":"2","session":"s","agent":"a","name":"ship"}')
    assert engine.text_request(action).drift_model == "static"


def test_a_session_that_expires_before_its_next_action_has_no_goal_for_it():
    engine = Engine()
    engine.step(parse_event(b'{"type":"session","world":"w","id":"1","session":"s","goal":"Ship it"}'), 1.0)
    action = parse_event(b'{"type":"action","world":"w","id":"2","session":"s","agent":"a","name":"ship"}')
    last = 1.0 + engine.policy.retention.idle_sessions
    assert engine.text_request(action, last).goal == "Ship it"
    assert engine.text_request(action, last + 1) is None
    assert b'"allowed"' in engine.step(action, last + 1)[0].body
