from phigate.advice import block_text


def test_a_block_names_each_action_that_it_waits_for_once():
    reason = {"message": "It is being deployed.", "remedy": "wait for a1", "waitsFor": ["a1", "a2"]}
    assert block_text({"name": "drop", "reasons": [reason]}).splitlines() == [
        "The gate blocked drop, so it did not run.",
        "- It is being deployed. To proceed: wait for a1. It waits for the outcome of a2.",
    ]
