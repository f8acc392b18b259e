import json

import pytest

from phigate.models.policy.redaction import HIDDEN, Redaction

REDACTION = Redaction(["password", "*_token", "name"])


def test_a_named_argument_is_hidden_at_any_depth_and_in_any_case():
    action = {"args": {"user": "ann", "Password": "hunter2", "logins": [{"api_token": {"a": 1}}]}}
    hidden = {"args": {"user": "ann", "Password": HIDDEN, "logins": [{"api_token": HIDDEN}]}}
    assert REDACTION.hide(action) == hidden
    assert action["args"]["Password"] == "hunter2"


def test_a_value_is_hidden_in_the_effects_beliefs_and_text_that_quote_it():
    action = {
        "args": {"password": "hunter2", "api_token": 482913, "note": "set hunter2!"},
        "description": "log in with hunter2",
        "effects": [{"op": "set", "entity": "key:hunter2", "attributes": {"pin": 482913.0, "hunter2": True}}],
        "reliesOn": [{"entity": "user:1", "attribute": "password", "value": "older"}],
    }
    shown = json.dumps(REDACTION.hide(action))
    assert not any(secret in shown for secret in ("hunter2", "482913", "older"))
    assert "log in with [redacted]" in shown and "user:1" in shown


def test_the_gates_own_fields_stay_whatever_the_secret_is():
    decision = {"status": "blocked", "name": "pay", "revision": 1, "reasons": [{"code": "rule", "message": "blocked"}]}
    hidden = REDACTION.hide(decision, {"args": {"password": "blocked", "a_token": 1, "name": "rule"}})
    assert hidden == decision | {"reasons": [{"code": "rule", "message": HIDDEN}]}


@pytest.mark.parametrize(
    ("secret", "text", "shown"),
    [
        ('a"b\\c\n', 'is "a\\"b\\\\c\\n", not 3', 'is "[redacted]", not 3'),
        ('it\'s "x"', "is 'it\\'s \"x\"'", "is '[redacted]'"),
        ("0123456789" * 20, f'is "{"0123456789" * 7}…', 'is "[redacted]…'),
        (7, "7 is not in 170", "[redacted] is not in 170"),
        (["abcd", "cdef"], "xabcdefx", "x[redacted]x"),
        ("", "nothing", "nothing"),
        (list(range(1000)), "too many to look for", HIDDEN),
    ],
)
def test_a_quotation_is_found_as_messages_write_it(secret, text, shown):
    assert REDACTION.hide({"message": text}, {"args": {"password": secret}}) == {"message": shown}


def test_a_refusal_hides_a_value_that_is_in_the_wrong_place():
    assert REDACTION.hide_refusal("is 'hunter2'", {"arguments": {"password": "hunter2"}}) == "is '[redacted]'"
    assert "hunter2" not in REDACTION.hide_refusal("""args: is '{"password": "hunter2"}'""", None)


def test_a_result_is_hidden_whole_when_its_action_is_gone():
    outcome = {"ok": True, "result": {"echo": "hunter2"}}
    assert Redaction(["password"]).hide_outcome(outcome, None) == {"ok": True, "result": "[redacted]"}
    assert Redaction([]).hide_outcome(outcome, None) == outcome
