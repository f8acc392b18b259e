"""Names in which `*` stands for any run of characters, such as `mcp__warehouse__*`."""


def matches(pattern: str, name: str) -> bool:
    """Whether the whole name fits. No other character is special, and nothing is tried twice."""
    if "*" not in pattern:
        return pattern == name
    first, *middle, last = pattern.split("*")
    start, end = len(first), len(name) - len(last)
    if start > end or not name.startswith(first) or not name.endswith(last):
        return False
    for part in middle:
        if (found := name.find(part, start, end)) < 0:
            return False
        start = found + len(part)
    return True


def overlap(one: str, other: str) -> bool:
    """Whether some name fits both patterns, each of which has a `*`."""
    (head, *_, tail), (other_head, *_, other_tail) = one.split("*"), other.split("*")
    heads_agree = head.startswith(other_head) or other_head.startswith(head)
    return heads_agree and (tail.endswith(other_tail) or other_tail.endswith(tail))
