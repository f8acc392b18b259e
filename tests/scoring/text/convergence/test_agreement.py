import pytest

from phigate import compute_coherence_score

CONFLICTS = {
    "number": [
        ("The total is 450 dollars.", "The total is 4500 dollars."),
        ("Wait 30 seconds.", "Wait 30 minutes."),
        ("It takes 2 hours 15 minutes.", "It takes 2 hours."),
        ("It is due on 2024-03-05.", "It is due on 2024-05-03."),
        ("Refund $120.", "Refund €120."),
        ("It starts at 3 pm.", "It starts at 3 am."),
        ("Order 5 monitors and 3 keyboards.", "Order 3 monitors and 5 keyboards."),
        ("Cut the price by 20 dollars.", "Cut the price to 20 dollars."),
        ("He runs 9 * 60 = 540 metres.", "He runs 9 * 60 = 560 metres."),
        ("**Answer:** 7\n\nThere were 12 at first.", "There were 12 at first.\n\nFinal answer: \\boxed{12}"),
    ],
    "polarity": [
        ("The patch fixes the leak.", "The patch doesn’t fix the leak."),
        ("Yes.", "No."),
        ("Share the key.", "On no account share the key."),
        ("There is a link between them.", "There is no apparent link between them."),
        ("The API is compatible.", "The API is incompatible."),
        ("Turn the flag on.", "Turn the flag off."),
        ("I recommend merging it.", "I recommend against merging it."),
        ("Use Redis, not Postgres.", "Use Postgres, not Redis."),
        ("It costs 3 * 4 = 12. We can afford it.", "It costs 3 * 4 = 12. We cannot afford it."),
    ],
    "roles": [
        ("Copy it from staging to production.", "Copy it from production to staging."),
        ("Alice owes Bob $50.", "Bob owes Alice $50."),
        ("The client checks the server.", "The client is checked by the server."),
        ("Rust is faster than Go.", "Go is faster than Rust."),
    ],
    "choice": [
        ("Paris", "London"),
        ("My advice is to sell. Hope this helps!", "My advice is to buy. Hope this helps!"),
        ("It is due on 2024-03-05.", "It is due on 2024-04-05."),
        ("Refund $50.", "Charge $50."),
        ("Send 3 * 4 = 12 dollars to Alice.", "Send 3 * 4 = 12 dollars to Bob."),
        ("The answer is A.", "The answer is B."),
        ("Upgrade to 2.3.1.", "Upgrade to 2.3.4."),
        ("Restart the web server.", "Upgrade the web server."),
        ("The leak is in the parser.", "The leak is in the scheduler."),
        ("Yes, delete the staging database.", "Yes, delete the production database."),
    ],
    "premise": [("The tests passed. So we can release.", "The tests failed. So we can release.")],
    "unrelated": [("Tomatoes need full sun.", "The jury went home after a long trial.")],
}

AGREEMENTS = [
    ("12", "There are a dozen eggs."),
    ("It takes two hours.", "It takes 120 minutes."),
    ("It takes an hour and a half.", "It takes 90 minutes."),
    ("The fee is two dollars and ten cents.", "The fee is $2.10."),
    ("He is 5 feet 6 inches tall.", "He is 66 inches tall."),
    ("It is due on 2025-07-14.", "It is due on July 14, 2025."),
    ("Half of the users left.", "50% of the users left."),
    ("It leaves at 6 pm.", "It leaves at 18:00."),
    ("Pi is 3.14.", "Pi is about 3.14159."),
    ("There are 15 left, not 20.", "Fifteen are left."),
    ("3 * 180 = 540 metres", "He runs 3 * 3 = 9 sprints.\nSo he runs 9 * 60 = 540 metres."),
    ("The change is not dangerous.", "The change is safe."),
    ("The account is not active.", "The account is inactive."),
    ("The loan was refused.", "The loan never got approved."),
    ("Don't import the file.", "Importing the file is forbidden."),
    ("It has 1,500,000 rows.", "It has one and a half million rows."),
    ("No tests failed.", "All the tests passed."),
    ("Don't delete the snapshot.", "Keep the snapshot."),
    ("The dog chased the cat.", "The cat was chased by the dog."),
    ("Maria is taller than John.", "John is shorter than Maria."),
    ("Fly from Boston to Denver.", "Fly to Denver from Boston."),
    ("Back up before migrating.", "Migrate after backing up."),
    ("The hymn was written by Thomas O. Chisholm.", "Thomas Chisholm wrote the hymn."),
    ("<think>Could it be 12? No.</think>The answer is 14.", r"The answer is \( \boxed{14} \)."),
    ("Paris", "The capital of France is Paris."),
    ("Errors rose. So roll the release back.", "Revert the release. It broke checkout."),
]


@pytest.mark.parametrize(("kind", "outputs"), [(kind, pair) for kind, pairs in CONFLICTS.items() for pair in pairs])
def test_answers_that_disagree_fail_and_the_result_says_how(kind, outputs):
    result = compute_coherence_score(outputs)
    assert [(found.outputs, found.kind) for found in result.disagreements] == [((0, 1), kind)]
    assert result.score < 0.6


@pytest.mark.parametrize("outputs", AGREEMENTS)
def test_one_conclusion_in_other_words_passes(outputs):
    result = compute_coherence_score(outputs)
    assert result.disagreements == ()
    assert result.score >= 0.6


def test_premises_that_differ_in_a_detail_cost_only_a_little():
    result = compute_coherence_score([f"Latency rose {rise}%. We should roll back." for rise in (20, 25)])
    assert result.causal == 0.85


def test_a_third_answer_overrules_a_conflict_that_is_only_one_of_wording():
    outputs = ["The test is flaky.", "The test sometimes passes."]
    assert compute_coherence_score(outputs).disagreements
    assert not compute_coherence_score([*outputs, "The test passes sometimes and fails at other times."]).disagreements


def test_a_vague_third_answer_does_not_overrule_a_conflict_between_near_copies():
    outputs = ["Delete the staging database.", "Delete the production database.", "Delete the database."]
    assert [found.outputs for found in compute_coherence_score(outputs).disagreements] == [(0, 1)]
