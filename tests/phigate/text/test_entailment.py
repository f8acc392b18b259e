from concurrent.futures import ThreadPoolExecutor

import pytest

from phigate.text.entailment import Entailment, default_entailment


@pytest.mark.parametrize(
    ("hypothesis", "label"),
    [("Nobody is eating.", "contradiction"), ("A man eats.", "entailment"), ("He paid for it in cash.", "neutral")],
)
def test_the_graph_gives_each_label_its_meaning(hypothesis, label):
    assert getattr(default_entailment().infer("A man is eating a pizza.", hypothesis), label) > 0.9


def test_a_pair_of_any_length_gets_the_same_result_from_another_copy_in_other_threads():
    pairs = [("The disk is full. " * n, "The disk has room. \ud800 [SEP]" * n) for n in (0, 1, 400)]
    other = Entailment(cache_size=0)
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(lambda pair: other.infer(*pair), pairs))
    assert results == [default_entailment().infer(*pair) for pair in pairs]
