"""The options of every command that talks to Kafka."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _option(name: str, **settings: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return click.option(f"--{name}", envvar=f"PHIGATE_{name.upper().replace('-', '_')}", show_envvar=True, **settings)


_OPTIONS = (
    _option("broker", default="127.0.0.1:9092", metavar="HOST:PORT", help="Kafka's address, or several with commas."),
    _option("prefix", default="phigate", help="The start of every topic's name."),
    _option("sasl-username", help="Turns SASL on. The password is read from PHIGATE_SASL_PASSWORD."),
    _option(
        "sasl-mechanism",
        type=click.Choice(["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], case_sensitive=False),
        default="PLAIN",
        help="How the password is checked.",
    ),
    _option("tls", is_flag=True, help="Connect with TLS, trusting the system's authorities."),
    _option("tls-ca", type=_FILE, help="Connect with TLS, trusting the authorities in this PEM file."),
    _option("tls-cert", type=_FILE, help="A client certificate (PEM), for mutual TLS."),
    _option("tls-key", type=_FILE, help="The certificate's private key, if it is in a file of its own."),
)


def connection_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options to a command, whose function gets them as one argument, `connection`."""

    @functools.wraps(function)
    def with_connection(*args: Any, sasl_username: str | None, **options: Any) -> Any:
        from phigate.streams.kafka import Connection

        names = ("broker", "prefix", "sasl_mechanism", "tls", "tls_ca", "tls_cert", "tls_key")
        settings = {name: options.pop(name) for name in names}
        # Not an option: a command line is visible to every user of the machine.
        password = os.environ.get("PHIGATE_SASL_PASSWORD") or None
        return function(*args, connection=Connection(username=sasl_username, password=password, **settings), **options)

    for option in reversed(_OPTIONS):
        with_connection = option(with_connection)
    return with_connection
