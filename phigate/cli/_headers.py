"""The option that gives the headers for an MCP server on HTTP."""

import os
import re
from string import Template

import click

_HEADER = re.compile(r"\s*([\w-]+)\s*:\s*([ -~]*?)\s*", re.ASCII)


def _headers(_: click.Context, __: click.Parameter, lines: tuple[str, ...]) -> dict[str, str]:
    """No message quotes a header, since it may hold a secret."""
    headers = {}
    for line in lines:
        try:
            header = _HEADER.fullmatch(Template(line).substitute(os.environ))
        except KeyError as missing:
            raise click.BadParameter(f"the environment has no {missing.args[0]}") from None
        except ValueError:
            raise click.BadParameter("write $$ for a dollar sign") from None
        if header is None:
            raise click.BadParameter("a header is one line of ASCII, such as 'Authorization: Bearer $TOKEN'")
        headers[header[1]] = header[2]
    return headers


header_option = click.option(
    "--header",
    "headers",
    metavar="'NAME: VALUE'",
    multiple=True,
    callback=_headers,
    help="For --upstream. $NAME in it is read from the environment.",
)
