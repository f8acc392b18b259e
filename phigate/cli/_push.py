"""Changes and reads the policy of a running gate, for `phigate policy push` and `show`."""

import io

import click
from ruamel.yaml import YAML

from phigate.cli._operator import LOOK_SECONDS, Target
from phigate.cli._published import as_json_line
from phigate.client import control
from phigate.client.errors import GateUnavailable
from phigate.models.errors import EventError, InputError, PhigateError, PolicyError
from phigate.models.events import EVERY_WORLD
from phigate.models.policy.model import Policy
from phigate.terminal import printable

_SEND_SECONDS = 30.0
_WORLDS_NAMED = 20


async def push_policy(target: Target, policy: Policy | None, world: str, wait: float, by: str | None) -> None:
    """None returns the world to the default. With a `wait` of 0 it asks the workers nothing."""
    if wait:
        await target.check_world(world, min(wait, LOOK_SECONDS))
    async with target.gate(world, wait or _SEND_SECONDS) as gate:
        try:
            send = control.set_policy if wait else control.send_policy
            await send(gate, policy, by=target.operator(by))
        except EventError as error:
            raise PolicyError(f"the gate refused the policy, and keeps its old one: {error}") from None
        except GateUnavailable as error:
            hint = "" if target.url else " (for `phigate serve`, give --url)"
            raise PhigateError(f"the policy may be in the log, but is not confirmed: {error}{hint}") from None
    what = "the default policy" if policy is None else f"policy {policy.version}"
    where = "as the default" if world == EVERY_WORLD else f"for the world {world}"
    click.echo(f"{what} is {'in force' if wait else 'sent'} {where}")
    if wait and world == EVERY_WORLD:
        try:
            click.echo(await _exceptions(target), nl=False)
        except PhigateError as error:
            click.echo(f"warning: cannot tell which worlds keep their own policy: {error}", err=True)


async def describe_policy(target: Target, world: str, as_json: bool) -> str:
    if not world.strip():
        raise InputError("--world is blank")
    await target.check_world(world)
    async with target.inquiry() as inquiry:
        view = await inquiry.policy(world)
    if as_json:
        return as_json_line(view.model_dump_json().encode())
    whose = f"The world {world} is under {'a policy of its own' if view.own else 'the default policy'}"
    head = f"# {'The default policy' if world == EVERY_WORLD else printable(whose)}: version {view.version}\n"
    if world == EVERY_WORLD and (exceptions := await _exceptions(target)):
        head += f"# {exceptions}"
    yaml = YAML(typ="safe", pure=True)
    # The order of the patterns under `tools` decides which one a name gets.
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.default_flow_style, yaml.width = None, 120
    yaml.dump({"mode": view.mode} | view.policy, text := io.StringIO())
    return head + text.getvalue().rstrip()


async def _exceptions(target: Target) -> str:
    """A line that names the worlds which the default does not reach, if there are any."""
    if not (own := await target.worlds(own=True)):
        return ""
    more = f" and {len(own) - _WORLDS_NAMED:,} more" if len(own) > _WORLDS_NAMED else ""
    return f"These worlds keep their own policy: {printable(', '.join(own[:_WORLDS_NAMED]))}{more}\n"
