"""Breaks a text into facts that can each be quoted alone, and says how a call ended."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from assembly_service.window.memory import Fact
from assembly_service.window.values import clip, one_line, parsed
from context_common import exact_json

_LINE_CHARS = 200
_OUTCOME_CHARS = 140
_FIELD_CHARS = 80
_MOST_FACTS = 1_500
_DEEPEST = 8
_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|(?<=[。！？；])")
_ONLY_MARKUP = re.compile(r"(?:</?\w+>|\W)*+")
_ERROR = re.compile(
    r"^[ \t]*+(?:E +)?(?:[\w.]*(?:Error|Exception)(?::|$)|(?:error|fatal|panic)(?:\[\w+\])?:|(?:ERROR|FATAL|FAILED)\b"
    r"|错误|异常|失败|报错).*",
    re.M,
)


def facts_in(text: str) -> list[Fact]:
    document = parsed(text)
    facts = lines_in(text) if document is None else _fields(document, "", itertools.count(1), 0)
    return list(itertools.islice(facts, _MOST_FACTS))


def lines_in(text: str) -> Iterator[Fact]:
    for line in dict.fromkeys(map(str.strip, text.splitlines())):
        if len(line) > _LINE_CHARS:
            yield from (Fact(clip(sentence, _LINE_CHARS)) for sentence in _SENTENCE_END.split(line) if sentence)
        elif len(line) > 3:
            yield Fact(line)


def _fields(value: Any, table: str, rows: Iterator[int], depth: int) -> Iterator[Fact]:
    if depth > _DEEPEST:
        return
    if isinstance(value, list):
        for item in value:
            yield from _fields(item, table, rows, depth + 1)
    elif isinstance(value, dict):
        row = next(rows)
        nested = {key: item for key, item in value.items() if isinstance(item, dict | list)}
        for key, item in value.items():
            if key not in nested and item is not None:
                yield Fact(clip(scalar(item), _FIELD_CHARS), clip(key, _FIELD_CHARS), table, row)
        for key, item in nested.items():
            yield from _fields(item, clip(key, _FIELD_CHARS), rows, depth + 1)
    elif value is not None:
        yield Fact(clip(scalar(value), _FIELD_CHARS), table or "item", "", 0)


def scalar(value: Any) -> str:
    return value if isinstance(value, str) else exact_json.dumps(value)


def outcome(text: str, is_error: bool) -> tuple[str, bool]:
    """The one line that best says how a call ended, and whether it reports a failure."""
    if errors := _ERROR.findall(text):
        return clip(errors[-1], _OUTCOME_CHARS), True
    line = next((line for line in text[:2_000].splitlines() if not _ONLY_MARKUP.fullmatch(line)), "")
    return clip(one_line(line), _OUTCOME_CHARS), is_error
