import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from click.testing import CliRunner

from phigate.cli import main
from phigate.models.errors import InputError, PhigateError
from phigate.scoring.text.model_files import TOKENIZER, WEIGHTS, fetch_model, locate_model


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A local mirror of the real files, and an empty cache."""
    real = locate_model()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.rsplit("/", 1)[1]
            server.requests.append(name)
            body = b"something else" if server.tampered else (real / name).read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.tampered = [], False
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("PHIGATE_CACHE", str(tmp_path / "cache"))
        monkeypatch.delenv("PHIGATE_MODEL_DIR", raising=False)
        yield server
        server.shutdown()


def test_a_file_is_downloaded_once_and_again_only_if_damaged(hub, tmp_path):
    folder = locate_model()
    assert folder.parent == tmp_path / "cache"
    (folder / TOKENIZER).write_text("{}")
    assert locate_model() == folder
    assert hub.requests == [TOKENIZER, WEIGHTS, TOKENIZER]


def test_a_download_with_the_wrong_checksum_is_not_kept(hub, tmp_path):
    hub.tampered = True
    with pytest.raises(PhigateError, match="PHIGATE_MODEL_DIR"):
        fetch_model(tmp_path / "model")
    assert list((tmp_path / "model").iterdir()) == []


def test_a_folder_from_the_model_command_needs_no_network(hub, tmp_path, monkeypatch):
    folder = tmp_path / "for the image"
    assert CliRunner().invoke(main, ["model", str(folder)]).stdout == f"{folder}\n"
    hub.requests.clear()
    monkeypatch.setenv("PHIGATE_MODEL_DIR", str(folder))
    assert (locate_model(), hub.requests) == (folder, [])


def test_a_chosen_folder_that_is_empty_or_damaged_is_refused_and_left_alone(hub, tmp_path):
    with pytest.raises(InputError, match=f"has no {TOKENIZER}"):
        locate_model(tmp_path)
    (tmp_path / TOKENIZER).write_text("{}")
    with pytest.raises(InputError, match="damaged"):
        locate_model(tmp_path)
    assert hub.requests == []
