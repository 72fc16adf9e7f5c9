"""`agent-context demo`: a scripted agent on the real services, with no model and no provider's key."""

import secrets
import shlex
from contextlib import ExitStack

from agent_context import ContextError, Reason
from context_server.connection import Connection


def demo(connection: Connection) -> None:
    """Run a scripted support agent with one huge tool result, turn by turn. Needs no model."""
    from context_server.demo_agent import MAX_INPUT_TOKENS, MODEL, SYSTEM, TOOLS, Agent
    from context_server.reports import demo_text, terminal

    out, session_id = terminal.console(), f"demo-{secrets.token_hex(3)}"
    temporary = connection.address is None and not _answers(connection, session_id)
    with ExitStack() as stack:
        if temporary:
            from context_server.private_server import private_server

            out.print(f"No server answers at {connection.target}, so the demo starts a temporary one.\n")
        server = stack.enter_context(private_server()) if temporary else connection
        client = stack.enter_context(server.client())
        session = client.session(session_id, model=MODEL, system=SYSTEM, tools=TOOLS, max_input_tokens=MAX_INPUT_TOKENS)
        demo_text.show_conversation(out, session_id, Agent(session))
    elsewhere = f" --address {shlex.quote(connection.address)}" if connection.address else ""
    demo_text.show_next_steps(out, None if temporary else session_id, elsewhere)


def _answers(connection: Connection, session_id: str) -> bool:
    """Any answer will do, a refusal too."""
    try:
        with connection.client(timeout=3) as client:
            client.session(session_id).info()
    except ContextError as error:
        return error.reason not in (Reason.UNAVAILABLE, Reason.DEADLINE_EXCEEDED)
    return True
