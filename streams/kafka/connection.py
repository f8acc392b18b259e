"""Where a Kafka cluster is, and how to prove who we are to it."""

import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from phigate.models.errors import InputError, PhigateError

SASL_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_ADDRESS = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:(?P<port>\d{1,5}))?")
_PREFIX = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}")


class KafkaUnavailable(PhigateError):
    """The cluster cannot be reached, or refuses what we need."""


@dataclass(frozen=True)
class Connection:
    """`broker` is HOST:PORT, or several with commas. Gates with different prefixes share a cluster and nothing else.

    A `username` turns SASL on. Any of the `tls_` files turns TLS on; `tls` alone trusts the system's authorities.
    """

    broker: str = "127.0.0.1:9092"
    prefix: str = "phigate"
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    sasl_mechanism: str = "PLAIN"
    tls: bool = False
    tls_ca: Path | str | None = None
    tls_cert: Path | str | None = None
    tls_key: Path | str | None = None

    def __post_init__(self) -> None:
        for server in self.servers:
            address = _ADDRESS.fullmatch(server)
            if not address or not 0 < int(address["port"] or 9092) < 65536:
                raise InputError(f"the broker must be HOST:PORT, not {server!r}")
        if not _PREFIX.fullmatch(self.prefix):
            raise InputError(f"a topic prefix takes letters, digits, '.', '_' and '-', not {self.prefix!r}")
        if self.sasl_mechanism not in SASL_MECHANISMS:
            raise InputError(f"the SASL mechanism is one of {', '.join(SASL_MECHANISMS)}, not {self.sasl_mechanism!r}")
        if (self.username is None) != (self.password is None):
            raise InputError("SASL needs both a username and a password")
        if self.tls_key and not self.tls_cert:
            raise InputError("a TLS key needs its certificate")

    @property
    def servers(self) -> list[str]:
        return [server.strip() for server in self.broker.split(",")]

    def client_options(self) -> dict[str, Any]:
        """The keyword arguments that connect any aiokafka client to this cluster."""
        context = self._tls_context()
        protocol = "SSL" if context else "PLAINTEXT"
        options: dict[str, Any] = {"bootstrap_servers": self.servers, "client_id": "phigate", "ssl_context": context}
        if self.username is None:
            return {**options, "security_protocol": protocol}
        return {
            **options,
            "security_protocol": f"SASL_{protocol}",
            "sasl_mechanism": self.sasl_mechanism,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
        }

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Turns aiokafka's errors into a `KafkaUnavailable` that says what to check."""
        from aiokafka.errors import KafkaConnectionError, KafkaError

        try:
            yield
        except KafkaConnectionError as error:
            raise KafkaUnavailable(
                f"cannot connect to Kafka at {self.broker}: check the address and the TLS and SASL settings, "
                "or start a local one with `phigate broker`"
            ) from error
        except KafkaError as error:
            raise KafkaUnavailable(f"Kafka at {self.broker} answered {error}") from error

    def _tls_context(self) -> ssl.SSLContext | None:
        if not (self.tls or self.tls_ca or self.tls_cert):
            return None
        try:
            context = ssl.create_default_context(cafile=self.tls_ca)
            if self.tls_cert:
                context.load_cert_chain(self.tls_cert, self.tls_key)
        except OSError as error:
            named = ", ".join(str(path) for path in (self.tls_ca, self.tls_cert, self.tls_key) if path)
            raise InputError(f"cannot load the TLS files {named}: {error.strerror}") from error
        return context
