"""Guesses which texts the events in a queue will need scored, so that scoring can start before their turn.

Only a session's goal and the policy decide what an action's text is. A wrong guess wastes some work and changes no
decision, because the action asks again at its turn.
"""

from phigate.models.events import Event, Session
from phigate.models.text import TextRequest
from phigate.models.wire import InvalidEvent
from phigate.scoring.driver import Driver


class ReadAhead:
    """Show it each event as it joins the queue, and again as it leaves."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._new_goals: dict[tuple[str, str], Session] = {}

    def joins(self, event: Event | InvalidEvent, now: float) -> TextRequest | None:
        """The text that the event will probably need scored."""
        if isinstance(event, InvalidEvent):
            return None
        if event.type == "session" and event.goal is not None:
            self._new_goals[event.world, event.session] = event
        if event.type != "action":
            return None
        coming = self._new_goals.get((event.world, event.session))
        return self._driver.text_request(event, now, coming.goal if coming else None)

    def leaves(self, event: Event | InvalidEvent) -> None:
        if isinstance(event, Session) and self._new_goals.get(key := (event.world, event.session)) is event:
            del self._new_goals[key]
