"""Which exceptions leave an action in doubt. The HTTP libraries' are provoked on a real socket."""

import asyncio
import concurrent.futures
import socketserver
import subprocess
import threading
import urllib.request

import aiohttp
import httpx
import pytest
import requests
from mcp import MCPError

from phigate.client import NoDecision
from phigate.client.failures import failure

REPLIES = {
    "hangs-up": b"",
    "breaks-off": b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nhalf",
    "gateway-timeout": b"HTTP/1.1 504 Gateway Timeout\r\nContent-Length: 0\r\n\r\n",
    "refuses": b"HTTP/1.1 409 Conflict\r\nContent-Length: 0\r\n\r\n",
}


class Upstream(socketserver.BaseRequestHandler):
    def handle(self):
        path = self.request.recv(65536).split()[1].decode().lstrip("/")
        if path == "is-silent":
            self.request.recv(1)
        else:
            self.request.sendall(REPLIES[path])


@pytest.fixture(scope="module")
def upstream():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Upstream) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


async def with_aiohttp(url, seconds):
    async with aiohttp.request("GET", url, timeout=aiohttp.ClientTimeout(seconds), raise_for_status=True) as response:
        await response.read()


CLIENTS = {
    "httpx": lambda url, timeout: httpx.get(url, timeout=timeout, verify=False).raise_for_status(),
    "requests": lambda url, timeout: requests.get(url, timeout=timeout).raise_for_status(),
    "aiohttp": lambda url, timeout: asyncio.run(with_aiohttp(url, timeout)),
    "urllib": lambda url, timeout: urllib.request.urlopen(url, timeout=timeout).read(),
}


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("fault", [*REPLIES, "is-silent"])
def test_only_a_servers_own_refusal_is_a_plain_failure(upstream, client, fault, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with pytest.raises(Exception) as raised:
        CLIENTS[client](f"{upstream}/{fault}", 0.05 if fault == "is-silent" else 60)
    assert failure(raised.value).ok is (False if fault == "refuses" else None)


def caused(error, cause):
    error.__cause__ = cause
    return error


class OrderCancelledError(Exception):
    pass


@pytest.mark.parametrize(
    "error",
    [
        asyncio.CancelledError(),
        concurrent.futures.CancelledError(),
        KeyboardInterrupt(),
        BrokenPipeError(),
        subprocess.TimeoutExpired("deploy", 1),
        MCPError(-32001, "no answer"),
        caused(RuntimeError("payment failed"), caused(KeyError(), TimeoutError())),
        RuntimeError(ConnectionResetError()),
        ExceptionGroup("tasks", [ValueError(), TimeoutError()]),
    ],
    ids=repr,
)
def test_work_that_was_cut_short_is_unknown_however_it_is_wrapped(error):
    assert failure(error).ok is None


@pytest.mark.parametrize(
    "error",
    [
        OSError("disk full"),
        ValueError("timeout must be positive \ud800"),
        OrderCancelledError(),
        MCPError(-32602, "bad arguments"),
        caused(NoDecision("an inner tool did not run"), TimeoutError()),
    ],
    ids=type,
)
def test_any_other_exception_is_a_failure(error):
    assert failure(error).ok is False


def test_the_timeout_that_a_caller_is_handling_is_not_held_against_its_retry(local_gate, outcomes):
    try:
        raise TimeoutError
    except TimeoutError:
        with pytest.raises(KeyError), local_gate.attempt("note"):
            raise KeyError("no such order") from None
    assert outcomes.get_nowait().ok is False
