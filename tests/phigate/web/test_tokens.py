import hashlib

import pytest
from click.testing import CliRunner

from phigate.cli import main
from phigate.models.errors import InputError
from phigate.web import tokens
from phigate.web.tokens import Caller, TokenFile, add_token

HASH = hashlib.sha256(b"secret").hexdigest()
TYPED = f"# Agents\n\n- name: no\n  role: Agent\n  worlds: [2026]\n  sha256: {HASH.upper()}"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tokens.yaml"


def test_the_command_prints_a_secret_that_the_file_does_not_hold(path):
    result = CliRunner().invoke(main, ["token", str(path), 'a: "b" #é', "--role", "monitor", "--world", "*"])
    secret = result.stdout.strip()
    assert TokenFile(path).caller(secret) == Caller(name='a: "b" #é', role="monitor", worlds=["*"])
    assert secret not in path.read_text()
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("content", [TYPED.encode(), TYPED.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_file_typed_by_hand_is_read_and_added_to(path, content):
    path.write_bytes(content)
    added = add_token(path, "new", "viewer", ["w"])
    assert TokenFile(path).caller("secret") == Caller(name="no", role="agent", worlds=["2026"])
    assert TokenFile(path).caller(added).name == "new"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TYPED.replace("worlds", "world"), "token 1: world: unknown key"),
        (TYPED.replace("Agent\n ", "admin\n "), "token 1: role: should be"),
        (TYPED.replace("[2026]", "[]"), "token 1: worlds"),
        (TYPED.replace("name: no", "name: a/b"), "cannot hold a slash"),
        (f"{TYPED}\n{TYPED}", "token 2: has the same secret"),
        ("tokens: []", "is a list"),
        ("- [", "line 1"),
    ],
)
def test_a_faulty_file_is_refused_and_left_alone(path, content, message):
    path.write_text(content)
    with pytest.raises(InputError, match=message):
        TokenFile(path)
    with pytest.raises(InputError):
        add_token(path, "new", "viewer", ["w"])
    assert path.read_text() == content


def test_a_secret_put_in_place_of_its_hash_is_not_echoed(path):
    path.write_text(TYPED.replace(HASH.upper(), "phi_do-not-show"))
    with pytest.raises(InputError, match="sha256") as refusal:
        TokenFile(path)
    assert "do-not-show" not in str(refusal.value)


def test_a_broken_edit_keeps_the_old_tokens_and_an_empty_file_revokes_all(path, monkeypatch):
    monkeypatch.setattr(tokens, "RECHECK_SECONDS", -1)
    path.write_text(TYPED)
    file = TokenFile(path)
    path.write_text("- [")
    assert file.caller("secret").name == "no"
    path.write_text("")
    assert file.caller("secret") is None
