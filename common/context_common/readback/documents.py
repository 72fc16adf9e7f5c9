"""JSON that can be compared, as a filter needs, and still be written back with its numbers as they were spelled."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

import msgspec


class _Number(float):
    """Compares as a number, and is written as it was spelled."""

    __slots__ = ("spelling",)
    spelling: str

    def __new__(cls, spelling: str) -> Self:
        number = super().__new__(cls, spelling)
        number.spelling = spelling
        return number


_decoder = json.JSONDecoder(
    parse_float=_Number, parse_constant=_Number, parse_int=lambda text: _Number(text) if text == "-0" else int(text)
)
_encoder = msgspec.json.Encoder(enc_hook=lambda number: msgspec.Raw(number.spelling))


def load(text: str) -> tuple[Any, bool]:
    """The document, and whether it is JSON Lines, which is read as an array of its records. Raises ValueError."""
    try:
        return _decoder.decode(text), False
    except (ValueError, RecursionError) as error:
        with suppress(ValueError, RecursionError):
            return [_decoder.decode(line) for line in text.split("\n") if line.strip()], True
        raise ValueError(str(error)) from None


def dump(value: Any) -> bytes:
    try:
        return _encoder.encode(value)
    except UnicodeEncodeError:  # half of a surrogate pair, which JSON allows as an escape and UTF-8 does not
        return json.dumps(value, separators=(",", ":")).encode()


def mcp_documents(document: Any) -> Iterator[Any]:
    """The JSON that an MCP result carries."""
    blocks = document.get("content") if isinstance(document, dict) else document
    if isinstance(document, dict) and "structuredContent" in document:
        yield document["structuredContent"]
    elif isinstance(blocks, list):
        for block in blocks:
            if isinstance(block, dict) and block.get("type") == "text" and isinstance(block.get("text"), str):
                with suppress(ValueError):
                    yield _decoder.decode(block["text"])
