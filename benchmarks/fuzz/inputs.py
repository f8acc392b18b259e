"""The inputs of one episode, which begins with an empty gate. The same name always gives the same inputs."""

import itertools
import json
import math
import random as randomness
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from ruamel.yaml import YAML

from benchmarks.fuzz.costly import SHAPES, VARIANTS
from benchmarks.fuzz.events import Events
from benchmarks.fuzz.languages import expression
from benchmarks.fuzz.mutations import mutate, spoil, spoil_bytes

POLICY = Path(__file__).with_name("policy.yaml").read_text()
CODING = files("phigate.models.policy.presets").joinpath("coding.yaml").read_text()
MUTATED_PER_EPISODE = 1_000
_POLICY_DATA = YAML(typ="safe").load(POLICY)
_ALIASES = "constants:\n  a0: &a0 [1]\n" + "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


class Input(NamedTuple):
    kind: str
    """`valid`, `event`, `call`, `policy`, `policy file`, or a costly shape's name."""
    raw: bytes
    seconds_later: float = 0.0


def names(seed, mutated, costly):
    """Of episodes with this many mutated inputs, and of this many costly episodes, which take the shapes in turn."""
    shapes = itertools.cycle(name for name, shape in SHAPES.items() for _ in range(VARIANTS.get(shape, 1)))
    names = [
        *(f"{next(shapes)}-{seed}-{number}" for number in range(costly)),
        *(f"mutated-{seed}-{number}" for number in range(math.ceil(mutated / MUTATED_PER_EPISODE))),
    ]
    return randomness.Random(seed).sample(names, len(names))


def episode(name):
    """The text of the policy that the episode starts under, and its inputs."""
    random, shape = randomness.Random(name), SHAPES.get(name.partition("-")[0])
    return CODING if random.random() < 0.2 else POLICY, _costly(random, shape) if shape else _mutated(random)


def _mutated(random):
    events = Events(random)
    for _ in range(MUTATED_PER_EPISODE):
        if random.random() < 0.3:
            yield Input("valid", _encode(events.next()), random.choice([0, 0, 0.5, 5, 5, 5, 40, 700]))
        [make] = random.choices([_event, _call, _policy, _policy_file], [60, 39, 0.8, 0.2])
        yield make(random, events)


def _costly(random, shape):
    events = Events(random)
    for fields in shape(random, lambda most: _size(random, most)):
        yield Input(shape.__name__, _encode(events.complete(fields)))
    # Whatever has fallen due meanwhile is paid for by one event.
    yield Input(shape.__name__, _encode(events.complete(events.tick())), random.choice([10, 4_000, 200_000]))


def _size(random, most):
    return max(1, random.choice([most, most, most + 1, round(most * random.random()), round(most ** random.random())]))


def _event(random, events):
    if random.random() < 0.25:
        return Input("event", spoil_bytes(random, _encode(events.next())))
    return Input("event", _encode(mutate(random, events.next())))


def _call(random, events):
    """The event is well formed, and the model has got the tool's arguments wrong."""
    call = events.complete(events.call())
    return Input("call", _encode({**call, "args": mutate(random, call["args"])}))


def _policy(random, events):
    """For a world of its own, which the next few events then go to."""
    policy = mutate(random, _part_of_the_policy(random), lambda: expression(random, random.choice(["args", "self"])))
    events.visit(world := f"w{random.randrange(3)}")
    return Input("policy", _encode(events.complete({"type": "policy", "world": world, "policy": policy})))


def _policy_file(random, events):
    if random.random() < 0.05:
        text = random.choice(
            [_ALIASES, "a: " + "[" * 20_000, "- " * 20_000, "a: &a [*a]", "? [a]\n: 1", "a: !!set {b}"]
        )
    else:
        text = spoil(random, spoil(random, POLICY))
    return Input("policy file", spoil_bytes(random, text.encode()) if random.random() < 0.2 else text.encode())


def _part_of_the_policy(random):
    """A few of its constraints, tools and rules, since compiling them all each time would take most of the run."""
    tools = random.sample(list(_POLICY_DATA["tools"].items()), 1)
    parts = {key: random.sample(_POLICY_DATA[key], 2) for key in ("constraints", "rules")}
    return {**_POLICY_DATA, **parts, "tools": dict(tools)}


def _encode(data):
    return json.dumps(data, separators=(",", ":"), ensure_ascii=False).encode(errors="surrogatepass")
