"""Chooses what a summary says, and words it."""

import heapq
import itertools
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from assembly_service.window.edits import message_ref
from assembly_service.window.memory import Fact, Step
from assembly_service.window.values import values_in

Choice = tuple[int, int]


def ranked(steps: Sequence[Step], visible: str) -> Iterator[Choice]:
    covered = values_in(visible)
    heap = []
    for at, step in enumerate(steps):
        age = 1 / (1 + (len(steps) - at) / 20)
        heap.append((-age * 10 / (len(step.head) + 30), at, -1, set()))
        for index, fact in enumerate(step.facts):
            if values := values_in(fact.text) - covered:
                heap.append((-age * len(values) / (len(fact.text) + 10), at, index, values))
    heapq.heapify(heap)
    while heap:
        _, at, index, values = heapq.heappop(heap)
        if index < 0 or not values <= covered:
            covered |= values
            yield at, index


def narrowed(steps: Sequence[Step], choices: Sequence[Choice]) -> list[Step]:
    return [
        replace(steps[at], facts=tuple(steps[at].facts[index] for _, index in own if index >= 0))
        for at, own in itertools.groupby(sorted(choices), key=lambda choice: choice[0])
    ]


def worded(step: Step) -> str:
    ending = f" -> {step.outcome}" if step.outcome else ""
    return "\n".join([f"{message_ref(step.id)} {step.kind}: {step.head}{ending}", *map(_fact, step.facts)])


def _fact(fact: Fact) -> str:
    return f"  {fact.key}={fact.text}" if fact.key else f"  | {fact.text}"
