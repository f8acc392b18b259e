"""python -m benchmarks.expressions [--count N] [--seed S]: the costliest expressions that a seeded search finds.

It builds rules from CEL's functions, and command lines and SQL from repeated fragments. Each is evaluated on large
input, under one event's allowance, in a process of its own. The exit status is 1 if any takes over 250 ms or 100 MB.
"""

import multiprocessing
import random
import resource
import signal
import sys
import time
from collections.abc import Iterator

import click

from phigate.models import limits
from phigate.models.policy.cel.expressions import EvalError, Expression
from phigate.models.policy.cel.meter import Meter

MOST_MILLISECONDS, MOST_MEGABYTES = 250, 100
# S, L, N and B stand for text, a list, a number and a test.
FORMS = {
    "S": [
        *("S + S", "S.lowerAscii()", "S.replace(S, S)", "L.map(v, string(S)).join(S)", "string(N)", "S.trim()"),
        *(
            "strings.quote(S)",
            "'%s%s'.format([S, L])",
            "path(S).text",
            "string(bytes(S))",
            "(B ? S : S)",
            "S.reverse()",
        ),
    ],
    "L": [
        *("L + L", "L.map(v, S)", "L.map(v, L)", "L.map(v, N)", "L.filter(v, B)", "S.split(S)", "L.sort()", "[L, L]"),
        *("L.distinct()", "L.flatten()", "lists.range(int(N))", "secrets(L)", "[{S: L}]", "L.sortBy(v, S)"),
    ],
    "N": ["size(S)", "size(L)", "dyn(N) * 0.1", "L.sum()", "S.indexOf(S)", "dyn(N) + N", "math.greatest(dyn(L))"],
    "B": [
        *("S.contains(S)", "S.matches(S)", "dyn(S) in L", "dyn(L) == L", "dyn(N) < 0", "L.all(v, B)", "!(B)", "B || B"),
        *("L.exists_one(v, B)", "S < S", "cel.bind(w, L, dyn(w + w) != L && B)", "dyn(L) in L"),
    ],
}
LEAVES = {"S": ["x.s", "x.t", "'a[ab]{20}c'", "''"], "L": ["x.l", "x.m", "x.r"], "N": ["x.n", "1"], "B": ["x.n > 0"]}
SHELL = [
    *("a ", ";", "|", "&&", "\n", "$(", ")", "(", "'", '"', "`", "\\", "{", "}", ",", "$a", "${a", "<<A", "\nA\n", "#"),
    *(
        "a=",
        "xargs ",
        "sh -c ",
        "find -exec ",
        "cp ",
        "-ab ",
        "if ",
        "for a in b;do ",
        "[[ ",
        "cd ",
        "eval ",
        "1+",
        "/",
    ),
]
SQL = [
    "select ",
    "a",
    ",",
    ";",
    "(",
    ")",
    " or ",
    " join ",
    " union ",
    "'",
    "/**/",
    ".",
    "-",
    "1",
    " from ",
    "case ",
    "[",
]


def rule(rng: random.Random, kind: str, depth: int) -> str:
    if depth <= 0:
        return rng.choice(LEAVES[kind])
    form = rng.choice(FORMS[kind])
    spaced = [(sign, form[max(0, at - 1) : at]) for at, sign in enumerate(form)]
    return "".join(
        f"({rule(rng, sign, depth - rng.choice((1, 1, 2)))})" if sign in FORMS and not before.isalpha() else sign
        for sign, before in spaced
    )


def trials(rng: random.Random) -> Iterator[tuple[str, str, object]]:
    while True:
        length, items = rng.choice((300, 5000, 100_000)), rng.choice((30, 300, 3000, 9000))
        text = "".join(rng.choices("ab", k=length))
        lists = {"l": list(range(items)), "m": [text[:20]] * (items // 3), "r": [[0.5] * 30] * 30}
        for _ in range(3):
            yield (
                "CEL",
                rule(rng, rng.choice("BBLS"), rng.randint(2, 4)),
                {"s": text, "t": text[:9], "n": items} | lists,
            )
        for name, source, pieces in (("shell", "shell(x).opaque", SHELL), ("sql", "size(sql(x).statements)", SQL)):
            start, middle, end = ("".join(rng.choices(pieces, k=rng.randint(1, 3))) for _ in range(3))
            size = rng.choice((2000, 8000, 16_000, 32_000, limits.EVENT_BYTES - 1000))
            yield name, source, start + middle * (size // len(middle)) + end


def measure(source: str, value: object, results) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
    signal.alarm(20)
    try:
        expression = Expression(source, ("x",))
    except ValueError:
        results.send(None)
        return
    before, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    with Meter():
        failed = isinstance(expression.value({"x": value}), EvalError)
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    results.send((1000 * (time.process_time() - started), grown / 1024, failed))


@click.command(help=__doc__)
@click.option("--count", default=2000, show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(count: int, seed: int) -> None:
    Expression("[shell('a'), sql('SELECT 1'), secrets(1), path('a')].size() > 0", ()).value({})
    processes, found = multiprocessing.get_context("fork"), {}
    for _, (name, source, value) in zip(range(count), trials(random.Random(seed)), strict=False):
        reader, writer = processes.Pipe(duplex=False)
        (process := processes.Process(target=measure, args=(source, value, writer))).start()
        process.join()
        if result := reader.recv() if reader.poll() else (float("inf"), float("inf"), True):
            found.setdefault(name, []).append(result)
            if result[0] > MOST_MILLISECONDS or result[1] > MOST_MEGABYTES:
                shown = f"{value!r:.40}, {len(value)} long" if name != "CEL" else f"{len(value['s'])}, {value['n']}"
                print(f"{result[0]:.0f} ms, {result[1]:.0f} MB: {source} on {shown}", flush=True)
    print("| Input | Tried | Failed or refused | Slowest, ms of CPU | Most memory, MB |\n|---|---|---|---|---|")
    met = True
    for name, results in found.items():
        milliseconds, megabytes, failed = zip(*results, strict=True)
        print(f"| {name} | {len(results)} | {sum(failed)} | {max(milliseconds):.0f} | {max(megabytes):.0f} |")
        met &= max(milliseconds) <= MOST_MILLISECONDS and max(megabytes) <= MOST_MEGABYTES
    sys.exit(not met)


if __name__ == "__main__":
    main()
