"""The one entry that stands for everything that compactions have removed."""

import itertools
from collections.abc import Sequence

from msgspec.structs import replace

from assembly_service.session import Entry
from assembly_service.window.digest import narrowed, ranked, worded
from assembly_service.window.edits import Editor
from assembly_service.window.memory import Memory
from context_common.previews import longest_fit


def summarize(
    memory: Memory, kept: Sequence[Entry], allowance: int, after_earlier_request: bool, editor: Editor
) -> tuple[Entry | None, Memory, bool]:
    visible = "\n".join(entry.json for entry in kept)
    choices = list(itertools.islice(ranked(memory.steps, visible), 2_000))

    def entry(count: int) -> Entry:
        lines = map(worded, narrowed(memory.steps, choices[:count]))
        return editor.written("user", "\n".join([f"[Summary of {memory.removed} earlier messages]", *lines]))

    count = longest_fit(len(choices), lambda n: entry(n).tokens <= allowance)
    summary = entry(count)
    remembered = replace(memory, steps=tuple(narrowed(memory.steps, choices)))
    return summary if summary.tokens <= allowance else None, remembered, count > 0
