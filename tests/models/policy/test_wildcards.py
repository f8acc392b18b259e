import fnmatch
import itertools

from phigate.models.events import PolicyEvent
from phigate.models.policy.file import parse_policy
from phigate.models.policy.wildcards import matches, overlap
from phigate.models.wire import encode_event, parse_event


def words(letters, longest):
    return ["".join(word) for size in range(longest + 1) for word in itertools.product(letters, repeat=size)]


def test_a_star_matches_as_in_a_shell():
    for pattern, name in itertools.product(words("ab*", 5), words("ab", 4)):
        assert matches(pattern, name) == fnmatch.fnmatchcase(name, pattern), (pattern, name)


def test_no_other_character_is_special():
    assert matches("a?[b]*", "a?[b]c")
    assert not matches("a?[b]*", "axbc")


def test_patterns_overlap_when_some_name_fits_both():
    fits = {p: {name for name in words("ab", 5) if matches(p, name)} for p in words("ab*", 3) if "*" in p}
    for one, other in itertools.product(fits, repeat=2):
        assert overlap(one, other) == bool(fits[one] & fits[other]), (one, other)


def test_an_exact_name_wins_and_then_the_first_pattern_even_after_the_log():
    policy = parse_policy('tools: {"db_*": {lease: 1}, "*_drop": {lease: 2}, db_read: {lease: 3}}')
    arrived = parse_event(encode_event(PolicyEvent(world="*", id="p", policy=policy))).policy
    assert [arrived.tool(name).lease for name in ("db_drop", "s3_drop", "db_read")] == [1, 2, 3]
    assert arrived.tool("other") is None


def test_the_order_of_patterns_counts_in_the_version_where_it_can_change_a_decision():
    def version(*keys):
        return parse_policy(f"tools: { ({key: {} for key in keys}) }").version

    assert version("db_*", "*_drop") != version("*_drop", "db_*")
    assert version("db_*", "s3_*", "x") == version("x", "s3_*", "db_*")
