"""Alerts as the core writes them, and a webhook receiver on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import NamedTuple

from phigate.models.messages import Alert
from tests.kafka_fixtures import wait_until

_numbers = count()


def alert(world="acme", kind="lease", band="healthy", message="a lease ran out", **more):
    fields = {"severity": "high", "coherence_score": 0.7, "at": "2026-01-05T10:00:00Z", **more}
    return Alert(id=f"{world}/{next(_numbers)}", world=world, kind=kind, band=band, message=message, **fields)


def change(previous, band, world="acme"):
    return alert(world, "band", band, f"{world} went from {previous} to {band}, with Φ 0.70", previous_band=previous)


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes
    status: int

    @property
    def alert(self):
        return json.loads(self.body)["alert"]


class Receiver:
    """Answers with each of `script`'s (status, headers) in turn, and then with `status`."""

    def __init__(self):
        self.requests, self.script, self.status = [], [], 200
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                status, headers = receiver.script.pop(0) if receiver.script else (receiver.status, {})
                self.send_response(status)
                for name, value in {**headers, "Content-Length": "0"}.items():
                    self.send_header(name, value)
                self.end_headers()
                receiver.requests.append(Request(self.path, dict(self.headers), body, status))

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/hooks/s3cret"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def accepted(self):
        return [request.alert for request in self.requests if request.status == 200]

    def ids_up_to(self, last):
        """The ids that it accepted, once this alert is among them."""
        wait_until(lambda: any(found["id"] == last.id for found in self.accepted), f"the alert {last.id}")
        return [found["id"] for found in self.accepted]
