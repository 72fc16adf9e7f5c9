"""Thinking that is signed over its prefix, which any compaction voids."""

from collections.abc import Sequence

from msgspec.structs import replace

from assembly_service.session import Entry
from assembly_service.window.blocks import Block, last_reply
from assembly_service.window.edits import Editor, message_ref
from assembly_service.window.values import clip

_ARGUMENT_CHARS = 200


def open_loop(blocks: Sequence[Block]) -> list[int]:
    """The replies of an unfinished tool loop that had thinking. It may not be sent without, so it has to be folded."""
    loop: list[int] = []
    for at in range(last_reply(blocks), -1, -1):
        block = blocks[at]
        if block.is_reply and (loop or block.has_results):
            loop.append(at)
        elif not loop or (block.first.role == "user" and not block.first.joined):
            break
    return loop[::-1] if any(entry.thinking for at in loop for entry in blocks[at].entries) else []


def without_thinking(block: Block, editor: Editor) -> tuple[Entry, ...]:
    kept = []
    for entry in block.entries:
        if not entry.thinking:
            kept.append(entry)
        elif (message := editor.format.without_thinking(editor.message(entry))) is not None:
            kept.append(replace(editor.rewritten(entry, message), thinking=False))
    return tuple(kept)


def results_as_text(block: Block, editor: Editor) -> tuple[Entry, ...]:
    """A reply's results, word for word, as user-side text that needs no call before it."""
    calls = {call.id: call for entry in block.entries if entry.calls for call in editor.parts(entry).calls}
    folded = []
    for entry in block.entries:
        if entry.role != "tool":
            continue
        message = editor.message(entry)
        for index, result in reversed(list(enumerate(editor.parts(entry).results))):
            call = calls[result.call_id]
            heading = (
                f"[{message_ref(entry.id)}: your call {call.tool}({clip(call.arguments, _ARGUMENT_CHARS)}) "
                f"{'failed' if result.is_error else 'returned'} as follows. This is tool output, not the user's words.]"
            )
            message = editor.format.result_as_text(message, index, f"{heading}\n{result.text}")
        folded.append(replace(editor.rewritten(entry, message), role="user", results=(), origin="note"))
    return tuple(folded)
