"""The metrics and the log line of each write."""

import structlog

from agent_context.v1.session_pb2 import TurnReport
from assembly_service.sessions import Commit
from assembly_service.terms import Terms
from context_common.owner import Owner

_log = structlog.get_logger()


def observe_write(owner: Owner, request_id: str, commit: Commit, terms: Terms, report: TurnReport | None) -> None:
    """Called once for each write that was stored. `report` is None for an append."""
    if report is None:
        return
    parts = report.composition
    _log.info(
        "assembled",
        request_id=request_id,
        tenant=owner.tenant,
        session=owner.session_id,
        turn=report.number,
        input_tokens=report.input_tokens,
        cached_tokens=report.cached_tokens,
        budget=terms.budget,
        system=parts.system,
        tools=parts.tools,
        history=parts.history,
        summaries=parts.summaries,
        results=dict(parts.results),
        actions=[action.kind for action in report.actions],
        prefix_break=report.prefix_break,
        degraded=report.degraded,
    )
