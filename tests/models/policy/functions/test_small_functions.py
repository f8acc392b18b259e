import subprocess
import sys

import pytest

from phigate.models.policy.cel.expressions import EvalError, Expression
from phigate.models.policy.cel.values import as_json


def value(source, **args):
    """By the shortcut and through the library, which must agree."""
    expression = Expression(source, ("args",))
    quick, slow = expression.value({"args": args}), expression.program.interpret({"args": args})
    assert quick == slow
    return "fails" if isinstance(quick, EvalError) else as_json(quick)


@pytest.mark.parametrize(
    ("given", "inside"),
    [
        ("a/b.txt", True),
        (".", True),
        ("/work//app/./x/../y", True),
        ("../app-secrets/key", False),
        ("a/../../../etc/passwd", False),
        ("/work/application", False),
        ("~/notes", False),
        ("${DIR}/x", False),
        ("x/${UP}/y", False),
        ("", "fails"),
        (7, "fails"),
        ("a\0/../..", "fails"),
    ],
)
def test_a_path_is_within_a_folder_only_if_it_certainly_is(given, inside):
    assert value("path(args.p, '/work/app').within('/work/app/')", p=given) == inside


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("path('/a/../../b/')", "/b"),
        ("path('../x', 'a')", "x"),
        ("path('~/.ssh/../x', '/w', '/home/ada')", "/home/ada/x"),
        (r"path('..\\b', 'c:\\w\\a')", "C:/w/b"),
        ("path('/a/b.tar.gz').name", "b.tar.gz"),
        ("path('x').within('/work')", "fails"),
        ("path('/w/src/.env').matches('.env')", True),
        ("path('/w/src/a.py').matches('/w/*.py')", False),
        ("path('/w/src/a.py').matches('/w/**/*.{py,pyi}')", True),
        ("path('/home/a/.ssh').matches('**/.ssh/**')", True),
        ("path('/w/a+b').matches('[a-c]+?')", True),
        ("path('/w/a').matches('{a')", "fails"),
        ("'/w/src/a.py'.matches('^/w/.*py$')", True),
    ],
)
def test_paths_are_normalised_and_matched_as_text(source, expected):
    assert value(source) == expected


@pytest.mark.parametrize(
    ("given", "within"),
    [
        ("https://example.com", True),
        ("HTTPS://API.Example.COM.:8443/x", True),
        ("https://notexample.com/", False),
        ("https://example.com.evil.test/", False),
        ("https://example.com@evil.test/", False),
        ("https://evil.test/?https://example.com", False),
        ("https://evil.test#@example.com", False),
        ("https://example.com\\@evil.test/", "fails"),
        ("https:example.com", "fails"),
        ("example.com/page", "fails"),
        (None, "fails"),
    ],
)
def test_a_host_is_the_one_that_a_client_would_reach(given, within):
    assert value("url(args.u).hostWithin('example.com')", u=given) == within


def test_a_url_gives_its_parts():
    assert value("url('https://Example.com/a/../b?q')") == {
        "scheme": "https",
        "host": "example.com",
        "port": 443,
        "path": "/b",
    }
    assert value("url('http://0x7f.1/').host") == "127.0.0.1"


@pytest.mark.parametrize(
    ("given", "kinds"),
    [
        ("key=" + "AKIA" + "A1" * 8, ["aws"]),
        ({"files": [{"body": "token: ghp_" + "a1" * 18}]}, ["github"]),
        ({"secretAccessKey": "a1B/" * 10}, ["aws"]),
        ("-----BEGIN OPENSSH " + "PRIVATE KEY-----", ["private-key"]),
        ("postgres://app:hunter2@db/x and sk-ant-" + "a" * 30, ["anthropic", "url-password"]),
        ("postgres://app:${PASSWORD}@db/x", []),
        ("task-" + "a" * 40 + " at commit " + "0f" * 20, []),
        (7, []),
    ],
)
def test_credentials_are_found_anywhere_in_a_value(given, kinds):
    assert value("secrets(args.x)", x=given) == kinds


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("sql(args.q, 'postgres').statements.map(s, s.kind.upperAscii())", ["SELECT"] * 30),
        ("sql(args.q.lowerAscii()).statements.all(s, 't' in s.tables)", True),
        ("shell(args.c).commands.filter(c, c.name.lowerAscii() == 'rm').map(c, c.args.join(' '))", ["a b"] * 30),
        ("shell(args.c.trim()).writes.all(f, path(f, '/w').within('/w'))", True),
        ("shell(args.c + '(').opaque", "fails"),
    ],
)
def test_the_parsers_results_go_through_the_library_too(source, expected):
    assert value(source, q="SELECT a, b FROM t WHERE a > 1;" * 30, c="ls -l | wc; rm a b;" * 30) == expected


def test_a_parser_is_loaded_only_by_a_policy_that_uses_it():
    program = """
import sys
from phigate.models.policy.file import parse_policy
for rule in ("args.a > 1", "url(args.a).port == 443"):
    parse_policy("rules: [{id: r, tools: [t], require: %s}]" % rule)
    print(sorted({"ada_url", "re2", "sqlglot", "tree_sitter"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n['ada_url']\n"
