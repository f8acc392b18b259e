"""Runs the gate in one process: the backend, its policy, the web layer, the webhooks and the log's retention."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import aiohttp

from phigate.alerts import Webhook
from phigate.alerts.delivery import Delivery, DeliverySettings
from phigate.models.errors import PolicyError
from phigate.models.events import EVERY_WORLD, PolicyEvent, new_id
from phigate.models.policy.file import load_policy
from phigate.models.policy.model import Policy
from phigate.models.signing import sign
from phigate.models.wire import encode_event
from phigate.serve.alerts import LoggedAlerts
from phigate.serve.backend import FolderBackend
from phigate.serve.folder import GateFolder
from phigate.text.pool import TextPool
from phigate.web.admission import Admitted
from phigate.web.gateway import Gateway
from phigate.web.refusal import Refusal
from phigate.web.server import WebServer

log = logging.getLogger(__name__)

_RETENTION_PASS_SECONDS = 60.0
_POLICY_SECONDS = 60.0


@dataclass(frozen=True)
class ServeSettings:
    """`retention` is the seconds for which the log keeps a record."""

    policy: Policy | None
    retention: float
    operator_key: str | None = field(repr=False)
    text_processes: int
    webhooks: Sequence[Webhook]
    delivery: DeliverySettings


async def run_gate(folder: GateFolder, web: WebServer, settings: ServeSettings) -> None:
    """Serves until it is cancelled. Raises PhigateError if it cannot go on."""
    folder.require_not_moved()
    try:
        async with (
            TextPool(settings.text_processes) as text,
            aiohttp.ClientSession() as session,
            asyncio.TaskGroup() as tasks,
        ):
            backend = FolderBackend(folder, text, settings.operator_key)
            tasks.create_task(backend.run())
            await _put_in_force(settings.policy, backend, folder)
            tasks.create_task(_enforce_retention(folder, settings.retention))
            for webhook in settings.webhooks:
                source = LoggedAlerts(folder, webhook)
                tasks.create_task(Delivery(source, webhook, settings.delivery, session, asyncio.Event()).run())
            async with web.serving_backend(backend):
                policy = backend.engines()[0].policy
                log.info("ready", extra={"data": str(folder.path), "policy": policy.version, "mode": policy.mode})
                await asyncio.Future()
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def _put_in_force(from_file: Policy | None, backend: FolderBackend, folder: GateFolder) -> None:
    """As a worker does, so that a restart with the same file does not undo a policy that an operator has pushed since.

    With no file, the policy's environment variables apply, but they never replace a file's policy.
    """
    last = await folder.with_log(lambda log: log.note("policy")) or {"version": Policy().version, "fromFile": False}
    policy = from_file or load_policy()
    if policy.version == last["version"] or (last["fromFile"] and from_file is None):
        return
    event = PolicyEvent(world=EVERY_WORLD, id=new_id(), policy=policy, receipt=True)
    event = sign(event, backend.operator_key) if backend.operator_key else event
    try:
        await Gateway(backend).carry_out(Admitted(event, encode_event(event)), _POLICY_SECONDS)
    except Refusal as refusal:
        raise PolicyError(f"the policy is not in force: {refusal}") from None
    applied = {"version": policy.version, "fromFile": from_file is not None}
    await folder.with_log(lambda log: log.commit(notes={"policy": applied}))


async def _enforce_retention(folder: GateFolder, seconds: float) -> None:
    while True:
        if not await folder.with_log(lambda log: log.drop_before(time.time() - seconds)):
            await asyncio.sleep(_RETENTION_PASS_SECONDS)
