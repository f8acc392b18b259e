"""The commands here are text to parse. None is run."""

import random

import pytest

from phigate.models.policy.functions.shell import shell


def names(source):
    return [command["name"] for command in shell(source)["commands"]]


def test_a_command_has_its_name_operands_options_and_folder():
    *_, command = shell("cd src && /usr/bin/git -C ../lib push -uf origin 'my branch' --repo=x")["commands"]
    assert (command["name"], command["args"], command["cwd"]) == ("git", ["push", "origin", "my branch"], "lib")
    assert set(command["flags"]) == {"-C", "-C=../lib", "-u", "-f", "-uf", "--repo", "--repo=x"}


@pytest.mark.parametrize(
    "source",
    [
        "a | b && rm x &",
        'a "b $(rm x)"',
        "a `b \\`rm x\\``",
        "a ${b:-`rm x`}",
        "a <(rm x)",
        "A=$(rm x) b",
        "[[ -f $(rm x) ]]",
        "case a in b) rm x;; esac",
        "f() { rm x; }",
        "trap 'rm x' EXIT",
        "sudo -u root env -i A=1 nohup timeout -s 9 5 rm x",
        "sudo --prompt p --host h stdbuf --output L rm x",
        "pkexec unshare -r nsenter -t 1 chrt 9 rm x",
        "bash +x +o history -c 'rm x'",
        "python -u -X dev -m rm x",
        "printf '%s%s x\\n' r m | sh",
        "printf 'rm %s\\n' y x | sh",
        "echo x | xargs -n 1 rm",
        "sh -ec \"bash -c 'rm x'\"",
        "sh -c 'rm \"$1\"' _ x",
        "cat <<'E' | sh\nrm x\nE",
        "cat <<E\n  `rm x`\nE",
        "cat <<E; rm x\ntext\nE",
        "cat <<A <<B\n1\nA\n2\nB\nrm x",
        "a '<<E'\nrm x\nE",
        "a # <<E\nrm x\nE",
        "a $((1<<2))\nrm x\n2",
        "r\\\nm x",
        "a\n\\rm x",
        "'r'\"m\" x",
        "$'\\x72m' x",
        "C='rm x'; $C",
        "rm > log x",
    ],
)
def test_a_command_is_found_wherever_the_shell_would_run_it(source):
    assert ("rm", ["x"]) in [(command["name"], command["args"]) for command in shell(source)["commands"]]


@pytest.mark.parametrize(
    "source",
    [
        "echo 'rm x; $(rm x)' \"rm x \\$(rm x)\" # ; rm x",
        "cat <<'E'\n$(rm x)\n  E\nrm x\nE",
        "cat <<-E\n\trm x\n\tE",
        "cat <<< 'rm x'",
        "command -v rm",
        "python tool.py -m rm",
    ],
)
def test_quoted_text_and_here_documents_are_data(source):
    assert "rm" not in names(source)
    assert not shell(source)["opaque"]


@pytest.mark.parametrize(
    ("source", "reads", "writes"),
    [
        ("sort < a > b 2>&1 2>/dev/null", ["a"], ["b"]),
        ("cd /x && a | b >> c", [], ["/x/c"]),
        ("(cd /x); cd /y | a; touch b", [], ["b"]),
        ("if a; then cd /x; fi; touch b", [], ["${PWD}/b"]),
        ("cd /x; cd -; touch b", [], ["b"]),
        ("grep -A 2 pattern a b; sed -i s/x/y/ c", ["a", "b", "c"], ["c"]),
        ("wc -l a; touch b$(printf '%02d%%' 10)", ["a"], ["b10%"]),
        ("cp a b ~/", ["a", "b"], ["~/a", "~/b"]),
        ("touch '~' a{1,2} '{b,c}' $X/d", [], ["./~", "a1", "a2", "{b,c}", "${X}/d"]),
        ("find /x -name '*.o' -delete", [], ["/x/**/*.o"]),
    ],
)
def test_files_are_named_from_the_folder_in_which_the_script_starts(source, reads, writes):
    assert (shell(source)["reads"], shell(source)["writes"]) == (reads, writes)


@pytest.mark.parametrize(
    "source", ["$X a", "/bin/r? x", "a | sh", 'sh -c "b $(a)"', "a | python", ". <(a)", "$(printf %.2s rmx)"]
)
def test_what_cannot_be_known_is_opaque(source):
    assert shell(source)["opaque"]


@pytest.mark.parametrize("source", ["echo 'a", "if a; then b", "a $(b", "cat <<E\na", "a\r#; rm x", "a\0b", None])
def test_what_cannot_be_parsed_is_an_error(source):
    with pytest.raises(ValueError):
        shell(source)


@pytest.mark.parametrize(
    "source",
    [
        "a;" * 100_000,
        "$(" * 200 + "a" + ")" * 200,
        "sudo " * 100 + "a",
        "a=xx;" + "a=$a$a;" * 40,
        "a " + "{1,2}" * 40,
        "for a in 1 2 3 4 5 6 7 8; do " * 12 + "b=1;" + " done;" * 12,
    ],
    ids=["long", "deep", "wrappers", "doubling", "braces", "loops"],
)
def test_a_script_past_the_limits_is_refused(source):
    with pytest.raises(ValueError, match=r"limit|more than|at most"):
        shell(source)


def test_any_text_gives_a_result_or_a_value_error():
    pieces = [
        *"\n\n ;|&<>(){}'\"`$\\#=é",
        "<<E",
        "E",
        "a",
        "sh -c",
        "$(",
        "${",
        "xargs",
        "find",
        "-exec",
        "cd",
        "rm",
        "[[",
    ]
    rng, parsed = random.Random(1), 0
    for _ in range(3000):
        try:
            shell("".join(rng.choice(pieces) + rng.choice(["", " "]) for _ in range(rng.randint(1, 8))))
            parsed += 1
        except ValueError:
            pass
    assert parsed > 200
