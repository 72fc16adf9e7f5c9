"""Reads blocks of history as steps: who said what, which calls were made and how they ended."""

import re
from collections.abc import Iterator

from assembly_service.formats.base import Call, Result
from assembly_service.session import Entry, ResultInfo
from assembly_service.window.blocks import Block
from assembly_service.window.edits import Editor
from assembly_service.window.facts import facts_in, lines_in, outcome, scalar
from assembly_service.window.memory import Kind, Step
from assembly_service.window.values import clip, parsed

_HEAD_CHARS: dict[Kind, int] = {"user": 400, "system": 400, "note": 240, "assistant": 160}
_ARGUMENT_CHARS = 100
_CALL_CHARS = 240
# "Yes" and "no" are absent on purpose: they are decisions.
_ACKNOWLEDGEMENT = re.compile(
    r"(?:\W*+(?:thanks?(?: you)?(?: so much| very much)?|thx|got it|noted|understood|great|cool|you're welcome"
    r"|谢谢你?|多谢|收到|明白了?|知道了|不客气|嗯))+\W*",
    re.I,
)


def is_acknowledgement(block: Block, editor: Editor) -> bool:
    if len(block.entries) > 1 or block.tokens > 24:
        return False
    return bool(_ACKNOWLEDGEMENT.fullmatch(editor.parts(block.first).text))


def steps_in(block: Block, editor: Editor) -> Iterator[Step]:
    calls: dict[str, Call] = {}
    for entry in block.entries:
        parts = editor.parts(entry)
        calls.update((call.id, call) for call in parts.calls)
        for result, info in zip(parts.results, entry.results, strict=True):
            yield _call(entry, calls.get(result.call_id, Call("", info.tool, "")), result, info)
        if parts.text.strip():
            yield _speech(entry, parts.text)


def _speech(entry: Entry, text: str) -> Step:
    kind: Kind = "user" if entry.is_request else "note"
    if entry.role in ("assistant", "system"):
        kind = entry.role
    head = clip(text, _HEAD_CHARS[kind])
    return Step(entry.id, kind, head, facts=tuple(facts_in(text)) if head.endswith("…") else ())


def _call(entry: Entry, call: Call, result: Result, info: ResultInfo) -> Step:
    arguments = parsed(call.arguments)
    texts = {key: scalar(value) for key, value in arguments.items()} if isinstance(arguments, dict) else {}
    shown = ", ".join(f"{key}={clip(text, _ARGUMENT_CHARS)}" for key, text in texts.items())
    head = f"{clip(call.tool, _ARGUMENT_CHARS)}({clip(shown if texts else call.arguments, _CALL_CHARS)})"
    if info.shrunk:
        return Step(entry.id, "call", head, failed=info.is_error)
    ending, failed = outcome(result.text, info.is_error or result.is_error)
    written = [fact for text in texts.values() if len(text) > _ARGUMENT_CHARS for fact in lines_in(text)]
    if not failed and parsed(result.text):
        ending = ""
    return Step(entry.id, "call", head, ending, failed, (*facts_in(result.text), *written))
