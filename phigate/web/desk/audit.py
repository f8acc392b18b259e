"""The route behind `phigate audit`."""

import time
from http import HTTPStatus

from phigate.audit.records import AuditPage, audit_page, read_excerpt
from phigate.web import parameters as given
from phigate.web.refusal import Refusal
from phigate.web.routing import ApiCall, Route

CATCH_UP_SECONDS = 20.0


async def get_audit(call: ApiCall, of: given.Filters) -> AuditPage:
    """Read a page of the audit trail, oldest first.

    The filters pick actions, each with its decisions, outcome and approvals. Any role but an operator gets only the
    decisions. 503: the page would not be whole, since the index is behind or a world's worker does not answer.
    """
    index, selection = call.desk.index, of.selection(call.caller.worlds)
    selection = selection._replace(until=min(selection.until, round(time.time(), 3) - 0.001))
    if (index.as_of or 0) < selection.until:
        await index.catch_up(CATCH_UP_SECONDS)
    excerpt = await index.query(read_excerpt, selection)
    if (index.as_of or 0) < selection.until:
        raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the desk's index has not read all of the log yet; try again")
    policies = await call.desk.policies(excerpt.worlds) if call.caller.role == "operator" else None
    if policies is not None and (silent := excerpt.worlds - policies.keys()):
        cause = f"the worker of the world {min(silent)!r} does not answer, so it is not known what its policy redacts"
        raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, cause)
    return await index.query(audit_page, excerpt, policies)


AUDIT_ROUTE = Route("GET", "/v1/audit", get_audit, given.Filters, AuditPage)
