import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from phigate.models.errors import InputError
from phigate.text.model_files import EMBEDDING, MODELS, TOKENIZER, WEIGHTS, locate_model

LOCATE = "from phigate.text.model_files import *; print(locate_model()[TOKENIZER])"


@pytest.fixture
def hub(tmp_path):
    """A local mirror of the real files, and empty caches. The hub's client reads its settings at import."""
    real = {model.revision: locate_model(model) for model in MODELS}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            *_, revision, name = self.path.split("/")
            body = b"something else" if server.tampered else real[revision][name].read_bytes()
            server.tokens.add(self.headers["Authorization"])
            self.send_response(200)
            for header in (("Content-Length", len(body)), ("X-Repo-Commit", revision), ("ETag", name)):
                self.send_header(*header)
            self.end_headers()
            return body

        def do_GET(self):
            server.downloads.append(self.path.rsplit("/", 1)[1])
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    def run(*arguments, **settings):
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("PHIGATE_", "HF_"))}
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "XDG_CACHE_HOME": str(tmp_path)}
        return subprocess.run([sys.executable, *arguments], env=environment | settings, capture_output=True, text=True)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.downloads, server.tokens, server.tampered, server.run = [], set(), False, run
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_hubs_cache_token_and_offline_mode_work_and_a_damaged_file_is_fetched_again(hub, tmp_path):
    assert "PHIGATE_MODEL_DIR" in hub.run("-c", LOCATE, HF_HUB_OFFLINE="1").stderr
    path = hub.run("-c", LOCATE, HF_TOKEN="made-up").stdout
    assert path.startswith(str(tmp_path / "huggingface"))
    assert hub.tokens == {"Bearer made-up"}
    assert hub.run("-c", LOCATE, HF_HUB_OFFLINE="1").stdout == path
    (tmp_path / path.strip()).write_text("{}")
    assert hub.run("-c", LOCATE).stdout == path
    assert hub.downloads == [TOKENIZER, WEIGHTS, TOKENIZER]


def test_the_cache_of_an_earlier_release_still_serves(hub, tmp_path):
    (folder := tmp_path / "own" / "all-MiniLM-L6-v2").mkdir(parents=True)
    shutil.copy(locate_model()[TOKENIZER], folder)
    assert hub.run("-c", LOCATE, PHIGATE_CACHE=str(folder.parent)).stdout == f"{folder / TOKENIZER}\n"
    assert hub.downloads == [WEIGHTS]
    assert not (tmp_path / "huggingface" / "hub").exists()


def test_a_download_with_the_wrong_checksum_is_refused(hub, tmp_path):
    hub.tampered = True
    assert "wrong checksum" in hub.run("-m", "phigate", "model", tmp_path / "model").stderr
    assert not (tmp_path / "model").exists()


def test_a_folder_from_the_model_command_holds_every_model(hub, tmp_path):
    folder = tmp_path / "for the image"
    assert hub.run("-m", "phigate", "model", folder).stdout == f"{folder}\n"
    shutil.rmtree(tmp_path / "huggingface")
    for model in MODELS:
        assert locate_model(model, folder)[WEIGHTS].is_relative_to(folder)


def test_a_chosen_folder_that_is_empty_or_damaged_is_refused(tmp_path):
    with pytest.raises(InputError, match=f"has no {TOKENIZER}"):
        locate_model(EMBEDDING, tmp_path)
    (tmp_path / TOKENIZER).write_text("{}")
    with pytest.raises(InputError, match="damaged"):
        locate_model(EMBEDDING, tmp_path)
