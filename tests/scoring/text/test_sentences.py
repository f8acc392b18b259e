import pytest

from phigate.scoring.text.sentences import split_sentences


@pytest.mark.parametrize(
    "sentences",
    [
        ["It costs $2.50.", "Is that fair?", "Yes!"],
        ["Dr. Lee left at 5 p.m. on Monday, e.g. by bus.", "She was home at 6 p.m.", "It rained."],
        ['He said "stop."', "then he wrote a ? b : c"],
        ["1. Take plan B.", "The total is 12.", "4 are left."],
    ],
)
def test_splits_only_where_a_sentence_ends(sentences):
    assert split_sentences(" ".join(sentences)) == sentences


def test_a_line_break_ends_a_sentence_and_blank_lines_are_dropped():
    assert split_sentences("one\r\n\r\n  two\n") == ["one", "two"]
