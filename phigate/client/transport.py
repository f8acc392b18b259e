"""What the client needs from a way of reaching the gate. Retries, deadlines and matching are not a transport's job."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Self

from phigate.client.encoding import Encoded
from phigate.models.messages import CoherenceUpdate, Output, Topic
from phigate.models.views import WorldView


class Transport(ABC):
    """Connects on first use. It raises GateUnavailable where a retry may help, and InputError where none will."""

    on_decision: Callable[[str, bytes], None]
    """Called with the world and body of each decision that arrives, whoever it is for."""
    likely_delay: str
    """What to tell a caller who has had no answer and no error."""

    async def name(self) -> str | None:
        """The only name under which the gate takes our events, if there is one."""
        return None

    @abstractmethod
    async def send(self, encoded: Encoded) -> None:
        """Returns once the event is in the log. The decision on an action or a plan goes to `on_decision`."""

    def receipts(self, world: str) -> int:
        """How many receipts to wait for once an operator's event is sent: each partition that takes it gives one."""
        return 1

    async def watch(self, action: Encoded, revision: int) -> None:
        """Passes on an action's later revisions until cancelled. Returns at once if they arrive unasked."""
        return

    @abstractmethod
    def feed(self, topics: Sequence[Topic], world: str | None) -> AbstractAsyncContextManager[AsyncIterator[Output]]:
        """Everything that is published after it is entered, for one world or all."""

    @abstractmethod
    async def state(self, world: str) -> WorldView | CoherenceUpdate | None:
        """The most that can be learnt about a world."""

    @abstractmethod
    async def close(self) -> None:
        """Disconnects."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
