"""Listens, and runs the site beside a backend on its event loop."""

import logging
import os
import re
import socket
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from aiohttp import web

from phigate.models.errors import InputError, PhigateError
from phigate.web.access import is_loopback
from phigate.web.backend import Backend
from phigate.web.desk.desk import Desk
from phigate.web.gateway import Gateway
from phigate.web.index.writer import Bounds
from phigate.web.site import Site
from phigate.web.tokens import TokenFile

if TYPE_CHECKING:
    from phigate.streams.worker import Worker

log = logging.getLogger(__name__)

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 6066
DRAIN_SECONDS = 1.0
_OTEL_SETTINGS = ("EXPORTER_OTLP_ENDPOINT", "EXPORTER_OTLP_TRACES_ENDPOINT", "SDK_DISABLED", "TRACES_EXPORTER")
_ADDRESS = re.compile(r"((?P<host>\[[0-9a-fA-F:.]+\]|[\w.-]+):)?(?P<port>[0-9]{1,5})")


class WebServer:
    """`address` is [HOST:]PORT, `off`, or None for the default. Both arguments are checked at once, before any work."""

    def __init__(self, address: str | None, tokens: Path | None) -> None:
        self._tokens = TokenFile(tokens) if tokens else None
        self._index_bounds = _index_bounds()
        self._socket = None if (address or "").lower() == "off" else self._listen(address)

    @property
    def url(self) -> str | None:
        if self._socket is None:
            return None
        host, port = self._socket.getsockname()[:2]
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    @asynccontextmanager
    async def serving(self, worker: "Worker") -> AsyncIterator[None]:
        """With HTTP off, the worker still answers the others' questions about its worlds."""
        # Imported here, so that the gate in one process does not load Faust.
        from phigate.web.kafka.backend import WorkerBackend

        async with WorkerBackend(worker) as backend, self.serving_backend(backend):
            yield

    @asynccontextmanager
    async def serving_backend(self, backend: Backend) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(_spans_if_asked_for(backend))
            if self._socket is not None:
                gate = Gateway(backend)
                desk = await stack.enter_async_context(Desk(gate, self._index_bounds).running())
                app = Site(gate, desk, self._tokens).application()
                runner = web.AppRunner(
                    app,
                    access_log=None,
                    auto_decompress=False,
                    handler_cancellation=True,
                    shutdown_timeout=DRAIN_SECONDS,
                )
                await runner.setup()
                stack.push_async_callback(runner.cleanup)
                await web.SockSite(runner, self._socket, backlog=1024).start()
                log.info("serving HTTP", extra={"url": self.url, "tokens": self._tokens is not None})
            yield

    def _listen(self, address: str | None) -> socket.socket:
        if address is None:
            try:
                return socket.create_server((DEFAULT_HOST, DEFAULT_PORT))
            except OSError:
                # Most likely a second worker on this machine, which should start without being told a port.
                return socket.create_server((DEFAULT_HOST, 0))
        if not (match := _ADDRESS.fullmatch(address)) or int(match["port"]) > 65535:
            raise InputError(f"--http takes HOST:PORT, PORT or off, not {address!r}")
        host = (match["host"] or DEFAULT_HOST).strip("[]")
        if self._tokens is None and not is_loopback(host):
            raise InputError(f"--http {address} can be reached from other machines, so it needs --tokens")
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            return socket.create_server((host, int(match["port"])), family=family)
        except OSError as error:
            raise PhigateError(f"cannot listen on {address}: {error.strerror}") from None


def _spans_if_asked_for(backend: Backend) -> AbstractAsyncContextManager[None]:
    """A platform may set OpenTelemetry's variables for every process, so a missing extra must not stop the gate."""
    setting = {name: os.environ.get(f"OTEL_{name}", "").strip().lower() for name in _OTEL_SETTINGS}
    is_off = setting["SDK_DISABLED"] == "true" or setting["TRACES_EXPORTER"] == "none"
    if is_off or not (setting["EXPORTER_OTLP_ENDPOINT"] or setting["EXPORTER_OTLP_TRACES_ENDPOINT"]):
        return nullcontext()
    try:
        from phigate.web.tracing import tracing
    except ImportError:
        log.warning("an OTLP endpoint is set, but no spans are sent: install phigate[otel]")
        return nullcontext()
    return tracing(backend)


def _index_bounds() -> Bounds:
    usual = Bounds()
    return Bounds(
        _setting("PHIGATE_INDEX_DAYS", 86_400, usual.seconds), _setting("PHIGATE_INDEX_MB", 1 << 20, usual.bytes)
    )


def _setting(variable: str, unit: int, default: int) -> int:
    if not (text := os.environ.get(variable, "").strip()):
        return default
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise InputError(f"{variable} takes a whole number above 0, not {text!r}")
    return int(text) * unit
