"""The part of a session that makes no call, and so is the same in both clients."""

from typing import Any, Unpack

from agent_context._core import SessionCore
from agent_context._replies import pending_calls
from agent_context._settings import Settings


class BaseSession:
    def __init__(self, core: SessionCore) -> None:
        self._core = core

    @property
    def id(self) -> str:
        return self._core.id

    def configure(self, **settings: Unpack[Settings]) -> None:
        """Changes settings with the next write. A new model, system prompt or tool list breaks the cached prefix."""
        self._core.configure(settings)

    def pending_calls(self, reply: Any) -> list[Any]:
        """The reply's tool calls that are the agent's to run, as the reply holds them: SDK objects or dicts.

        That is all but `read_tool_result`, which the next `assemble` answers.
        """
        return pending_calls(reply)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.id!r})"
