"""Plans one compaction: a single break of the prefix that goes deep enough for the next to be far off."""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from assembly_service.session import Entry
from assembly_service.window import thinking
from assembly_service.window.blocks import Block, essentials, last_reply, repeated_notices, requests, split, tokens_of
from assembly_service.window.edits import Editor
from assembly_service.window.memory import Memory, recall, store
from assembly_service.window.shrink import shrinking_order, shrunk
from assembly_service.window.spill import spilled
from assembly_service.window.steps import is_acknowledgement, steps_in
from assembly_service.window.stitch import Gap, stitch
from assembly_service.window.summary import summarize
from assembly_service.window.task import Goal, Plan, Window
from context_common.errors import Reason, Refusal

STAGES = (
    "context_dropped",
    "results_shrunk",
    "summarized",
    "low_value_dropped",
    "truncated",
    "spilled",
    "thinking_removed",
)
_SUMMARY_SHARE = 0.45
"""Of the low watermark."""
_LARGEST_SUMMARY = 12_000
_WHOLE_SHARE = 0.7
"""Of the space for recent turns, the part whose results are shrunk only if superseded or of low density."""
_CROWDED = 0.9
"""Of the room. A compaction that ends above this is soon followed by another."""
_AFTER_SPILL = 0.7
"""Of the room."""
_PAYBACK_TURNS = 20


def plan(window: Window, goal: Goal) -> Plan:
    """Raises CANNOT_FIT if what must stay exceeds the budget even behind previews."""
    size = tokens_of(window.entries)
    room = min(goal.room, goal.budget)
    blocks = split(window.entries)
    staying = essentials(blocks, room)
    signed = window.format.binds_thinking and any(entry.thinking for entry in window.entries)
    may_wait = size <= goal.budget and (window.prefix_intact or not signed)
    if may_wait and (size <= room or not _pays(blocks, staying, size, goal)):
        return Plan(window.entries, window.memory, ())

    draft = _Draft(window, goal, blocks, staying)
    if signed:
        draft.void_thinking()
    if size > room:
        draft.make_room()
    compacted = draft.finish()
    return compacted if compacted.stages else Plan(window.entries, window.memory, ())


def _pays(blocks: list[Block], staying: set[int], size: int, goal: Goal) -> bool:
    """Where what must stay fills the room, a break has to earn back the cost of caching all that again."""
    floor = sum(block.tokens for at, block in enumerate(blocks) if at in staying or block.first.origin == "summary")
    if floor < goal.room * _CROWDED:
        return True
    gain = size - floor
    return gain > size // 5 and gain * goal.cache_read * _PAYBACK_TURNS > floor * (goal.cache_write - goal.cache_read)


class _Draft:
    """A compaction in the making. Blocks are known by their place in the history as it was given."""

    def __init__(self, window: Window, goal: Goal, blocks: list[Block], staying: set[int]) -> None:
        self.window, self.goal, self.blocks, self.staying = window, goal, blocks, staying
        self.room = min(goal.room, goal.budget)
        self.target = int(self.room * goal.low_watermark)
        self.editor = Editor(window)
        self.memory = recall(window.memory)
        # The last summary is written afresh from memory, never read back.
        self.kept = {at: block for at, block in enumerate(blocks) if block.first.origin != "summary"}
        self.asides: set[int] = set()
        self.folded: set[int] = set()
        self.digested: set[int] = set()
        self.stages: Counter[str] = Counter()
        self.allowance = min(int(self.target * _SUMMARY_SHARE), _LARGEST_SUMMARY)

    def size(self, places: Iterable[int]) -> int:
        return sum(self.kept[at].tokens for at in places if at in self.kept)

    def remove(self, at: int, stage: str) -> None:
        self.stages[stage] += len(self.kept.pop(at).entries)
        if stage == "summarized":
            self.digested.add(at)

    def void_thinking(self) -> None:
        self.stages["thinking_removed"] = sum(entry.thinking for entry in self.window.entries)
        loop = set(thinking.open_loop(self.blocks))
        for at, block in list(self.kept.items()):
            if at not in loop or block.pinned:
                entries = thinking.without_thinking(block, self.editor)
            else:
                entries = thinking.results_as_text(block, self.editor) if at in self.staying else ()
                self.stages["summarized"] += len(block.entries) - len(entries)
                self.digested.add(at)
            if at in loop:
                self.folded.add(at)
            if entries:
                self.kept[at] = Block(entries)
            else:
                del self.kept[at]

    def make_room(self) -> None:
        self._spill()
        self._drop_context()
        if self.size(self.kept) + self._summary_size() <= self.target:
            return
        for at in repeated_notices(self.blocks) & self.kept.keys() - self.staying:
            self.remove(at, "low_value_dropped")
            self.asides.add(at)
        space = self._space_for_recent_turns()
        self._shrink(space)
        self._summarize(space)

    def _summary_size(self) -> int:
        return sum(block.tokens for block in self.blocks if block.first.origin == "summary")

    def _optional(self) -> list[int]:
        """Newest first."""
        return [at for at in reversed(self.kept) if at not in self.staying]

    def _spill(self) -> None:
        places = sorted(self.staying & self.kept.keys())
        whole = [entry for at in places for entry in self.kept[at].entries]
        bridges = tokens_of(stitch(self._pieces(set(places), None), self.editor)) - tokens_of(whole)
        limit = self.goal.budget - bridges
        if tokens_of(whole) <= limit:
            return
        cut = spilled(whole, min(limit, int(self.room * _AFTER_SPILL)), self.room // 4, self.editor)
        if tokens_of(cut) > limit:
            cut = spilled(whole, limit, 0, self.editor)
        if tokens_of(cut) > limit:
            raise _cannot_fit(tokens_of(cut) + bridges, self.goal.budget)
        self.stages["spilled"] = sum(before is not after for before, after in zip(whole, cut, strict=True))
        entries = iter(cut)
        for at in places:
            self.kept[at] = Block(tuple(next(entries) for _ in self.kept[at].entries))

    def _drop_context(self) -> None:
        """This turn's stays if it fits, since the model has yet to answer from it."""
        newest = last_reply(self.blocks)
        spare = self.goal.budget - tokens_of(stitch(self._pieces(self.staying, None), self.editor))
        for at in self._optional():
            if self.blocks[at].first.origin != "context":
                continue
            if at > newest and self.kept[at].tokens <= spare:
                spare -= self.kept[at].tokens
                self.staying.add(at)
            else:
                self.remove(at, "context_dropped")
                self.asides.add(at)

    def _space_for_recent_turns(self) -> int:
        """What the watermark leaves, but enough for what the model has not seen or has only just said."""
        fixed = self.size(self.staying) + self.allowance
        seen = self.window.entries[: self.window.sent]
        last_seen = max((entry.id for entry in seen), default=0)
        unseen = self.size(at for at in self._optional() if self.blocks[at].entries[-1].id > last_seen)
        return max(self.target - fixed, unseen if fixed + unseen <= self.room * _AFTER_SPILL else 0)

    def _shrink(self, space: int) -> None:
        optional = self._optional()
        excess = self.size(optional) - space
        recent = set(self._newest_within(optional, max(int(space * _WHOLE_SHARE), 0)))
        for at in shrinking_order(self.kept, self.editor):
            if excess <= 0:
                return
            if at not in self.staying and at not in recent:
                before, self.kept[at] = self.kept[at], shrunk(self.kept[at], self.editor)
                if saved := before.tokens - self.kept[at].tokens:
                    excess -= saved
                    self.digested.add(at)

    def _newest_within(self, newest_first: list[int], space: int) -> Iterator[int]:
        for at in newest_first:
            space -= self.kept[at].tokens
            if space < 0:
                return
            yield at

    def _summarize(self, space: int) -> None:
        optional = self._optional()
        recent = set(self._newest_within(optional, space))
        for at in optional:
            if at not in recent:
                idle = is_acknowledgement(self.blocks[at], self.editor)
                self.remove(at, "low_value_dropped" if idle else "summarized")
        self.stages["results_shrunk"] = sum(
            any(entry.json == was.json for was in self.blocks[at].entries) is False
            for at in (self.digested & self.kept.keys()) - self.folded
            for entry in self.kept[at].entries
        )

    def finish(self) -> Plan:
        entries = self._fitting()
        memory = self._remembering()
        if memory.steps or memory.removed:
            entries, memory = self._with_summary(entries, memory)
        stages = tuple((stage, self.stages[stage]) for stage in STAGES if self.stages[stage])
        return Plan(entries, store(memory), stages)

    def _fitting(self) -> tuple[Entry, ...]:
        """The bridges over gaps, or the headings of folded results, can tip a close fit over the budget."""
        entries = stitch(self._pieces(self.kept.keys(), None), self.editor)
        if tokens_of(entries) > self.goal.budget:
            for at in self._optional():
                self.remove(at, "summarized")
            self._spill()
            entries = stitch(self._pieces(self.kept.keys(), None), self.editor)
        return entries

    def _remembering(self) -> Memory:
        known = {step.id for step in self.memory.steps}
        fresh = [s for at in sorted(self.digested) for s in steps_in(self.blocks[at], self.editor) if s.id not in known]
        steps = tuple(sorted([*self.memory.steps, *fresh], key=lambda step: step.id))
        removed = self.memory.removed + self.stages["summarized"] + self.stages["low_value_dropped"]
        rolling = self.window.rolling if self.window.rolling and self.stages["summarized"] else self.memory.rolling
        return replace(self.memory, steps=steps, removed=removed, rolling=rolling)

    def _with_summary(self, entries: tuple[Entry, ...], memory: Memory) -> tuple[tuple[Entry, ...], Memory]:
        probe = self.editor.written("user", ".")
        size = tokens_of(stitch(self._pieces(self.kept.keys(), probe), self.editor)) - probe.tokens
        ceiling = self.room if size < self.room * _CROWDED else self.goal.budget
        allowance = min(max(self.allowance, min(self.target - size, 2 * self.allowance)), ceiling - size)
        asked = requests(self.blocks)
        earlier = len(asked) > 1 and self._summary_place() > asked[0]
        summary, memory, informative = summarize(memory, entries, allowance, earlier, self.editor)
        if not informative:
            self.stages["truncated"] = self.stages.pop("summarized", 0)
        return stitch(self._pieces(self.kept.keys(), summary), self.editor), memory

    def _summary_place(self) -> int:
        """Straight after the first request, unless everything that the summary covers came before that."""
        ours = (at for at, block in enumerate(self.blocks) if block.first.origin == "summary")
        covered = [*self.digested, *ours]
        first = next(iter(requests(self.blocks)), len(self.blocks))
        return first + 1 if max(covered, default=len(self.blocks)) >= first < len(self.blocks) else 0

    def _pieces(self, places: Iterable[int], summary: Entry | None) -> Iterator[Entry | Gap]:
        shown = self.kept.keys() & places
        summary_at = self._summary_place() if summary else -1
        for at in range(len(self.blocks) + 1):
            if summary and at == summary_at:
                yield from ("turns", summary, "turns")
            if at in shown:
                yield from self._block_pieces(at)
            elif at < len(self.blocks):
                yield "aside" if at in self.asides or self.blocks[at].first.origin == "context" else "turns"

    def _block_pieces(self, at: int) -> Iterator[Entry | Gap]:
        block = self.kept[at]
        if at not in self.folded:
            yield from block.entries
        elif block.is_reply:
            yield from (*block.entries, "turns")
            if at == max(self.folded):
                yield self.editor.written("user", "[Continue from the results above.]")
        else:
            for entry in block.entries:
                yield from ("turns", entry)


def _cannot_fit(needed: int, budget: int) -> Refusal:
    message = (
        f"the pinned messages, the first and latest request and the newest results need {needed:,} tokens even as "
        f"previews, and the budget leaves {max(budget, 0):,} for them after the system prompt and tools"
    )
    return Refusal(Reason.CANNOT_FIT, message, {"needed": needed, "budget": budget})
