"""An alert as a webhook's body: `text` for Slack and its like, and `alert` for programs."""

import html
import re
from urllib.parse import urlencode

import orjson

from phigate.models.messages import Alert

TEXT_LENGTH = 2000
_LINE_BREAKS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
# Slack needs <!channel>, but some of its imitators notify everyone on the bare word.
_MASS_MENTION = re.compile(r"@(?=channel|here|everyone|all\b)", re.IGNORECASE)


def webhook_body(alert: Alert, desk: str | None = None) -> bytes:
    """Agents choose the names and values in an alert, so markup is off and nothing in it can mention or link."""
    body = {
        "text": _as_text(_headline(alert)),
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
        "alert": alert.model_dump(mode="json", exclude_none=True),
    }
    if desk is not None:
        url = _page_of(alert, desk)
        body |= {"text": f"{body['text']} {html.escape(url, quote=False)}", "url": url}
    return orjson.dumps(body)


def _page_of(alert: Alert, desk: str) -> str:
    """The desk's page for the alert's action, or else for its world."""
    if alert.action is None:
        return f"{desk.rstrip('/')}/#world?{urlencode({'world': alert.world})}"
    return f"{desk.rstrip('/')}/#action?{urlencode({'world': alert.world, 'action': alert.action})}"


def _headline(alert: Alert) -> str:
    if alert.kind == "band":
        return f"[{alert.severity}] {alert.message}"
    return f"[{alert.severity}] {alert.world}: {alert.message}{f' (rule {alert.rule})' if alert.rule else ''}"


def _as_text(line: str) -> str:
    line = _LINE_BREAKS.sub(" ", line if len(line) <= TEXT_LENGTH else f"{line[: TEXT_LENGTH - 1]}…")
    return html.escape(_MASS_MENTION.sub("@\u200b", line), quote=False)
