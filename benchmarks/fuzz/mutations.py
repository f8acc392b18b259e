"""Ways to spoil JSON data, the text inside it, and bytes."""

import json
import pickle

ODD_VALUES = [
    *(None, True, False, [], {}, [[]], [None], {"": None}, {"a": {"a": {}}}),
    *(0, -1, -0.0, 0.5, 1e-320, 1e308, -1e308, 2**31, 2**53 + 1, 2**63, -(2**63) - 1, 2**64, 10**400),
    *(float("nan"), float("inf")),
    *("", " ", "0", "5", "true", "null", "*", "**", ":", "a:", ":a", "trunk", "default", "user", "off", "*limit:a"),
    *("\0", "\n", "a\u2028", "\ud800", "\U0001f600", "İß", "\u202e", "e\u0301", "${", "${args}", "%s{0}", "\\"),
    *("a" * 256, "a" * 257, "file:" + "é" * 251, "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59Z", "1e999s"),
]
_FRAGMENTS = [*"\"'`\\$(){}[]<>|&;:,.#*?!-=/%@ \n\t\0", "${", "$(", "<<", "/*", "--", "&a ", "*a", "!!", "\ufeff", "é"]


def mutate(random, data, make_text=None):
    """A copy with one to three values or keys changed. `make_text` gives a new string, such as an expression."""
    root = [_copy(data)]
    for _ in range(random.choice([1, 1, 1, 2, 3])):
        places = list(_places(root))
        holder, key = random.choice(places[1:] or places)
        other, other_key = random.choice(places)
        value, way = holder[key], random.randrange(10)
        if way == 0 and holder is not root:
            del holder[key]
        elif way == 1 and isinstance(holder, dict):
            holder[spoil(random, key)] = holder.pop(key)
        elif way == 2:
            holder[key] = _copy(other[other_key])
        elif way == 3:
            holder[key] = random.choice([[value], [value, value], {"a": value}, json.dumps(value)])
        elif way < 7 and isinstance(value, str):
            holder[key] = make_text() if make_text and way == 4 else spoil(random, value)
        else:
            holder[key] = _copy(random.choice(ODD_VALUES))
    return root[0]


def spoil(random, text):
    start = random.randint(0, len(text))
    end = min(len(text), start + random.choice([0, 1, 1, 4, 30]))
    piece = text[start:end]
    return text[:start] + random.choice([random.choice(_FRAGMENTS), "", piece * 2, piece.swapcase()]) + text[end:]


def spoil_bytes(random, raw):
    at = random.randrange(len(raw))
    ways = (
        lambda: raw[:at],
        lambda: raw[:at] + random.randbytes(random.randint(1, 4)) + raw[at + 1 :],
        lambda: spoil(random, raw.decode("latin-1")).encode("latin-1", "replace"),
        lambda: raw + raw[at:],
        lambda: raw.decode("latin-1").encode(random.choice(["utf-16", "utf-8-sig"])),
    )
    return random.choice(ways)()


def _places(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list):
            yield from _places(value)


def _copy(value):
    """Several times as fast as `copy.deepcopy`."""
    return pickle.loads(pickle.dumps(value))
