"""Finds the ids, paths and figures in text of any language."""

import re
from typing import Any

from context_common import exact_json

# ASCII only, so that a value is found where Chinese runs up to it without a space.
_WORD = re.compile(r"[A-Za-z0-9][\w./@-]+[A-Za-z0-9]", re.ASCII)


def values_in(text: str) -> set[str]:
    """Words that no dictionary has: those with a digit, an underscore, a slash or a dot inside, or in camel case."""
    return {word for word in set(_WORD.findall(text)) if _is_value(word)}


def _is_value(word: str) -> bool:
    if word.isalpha():
        return not (word[1:].islower() or word.isupper())
    return not word.replace("-", "").isalpha()


def one_line(text: str) -> str:
    return " ".join(text.split())


def clip(text: str, chars: int) -> str:
    """The start of `text` on one line. Never ends inside a value, since half an id would read as another id."""
    line = one_line(text[: chars * 4])
    if len(line) <= chars:
        return line if len(text) <= chars * 4 else f"{line}…"
    end = chars
    while end > 0 and _inside_word(line[end]) and _inside_word(line[end - 1]):
        end -= 1
    return f"{line[: end or chars].rstrip()}…"


def _inside_word(char: str) -> bool:
    return char.isascii() and (char.isalnum() or char in "_./@-")


def parsed(text: str) -> Any:
    """The object or array that `text` spells, else None."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        return exact_json.loads(text)
    except ValueError:
        return None
