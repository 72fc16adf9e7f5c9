"""A tool result as chunks that can be sent again, in bounded memory."""

import asyncio
import io
import tempfile
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import IO, Any

from agent_context._errors import ContextError, Reason
from agent_context._json import well_formed

Content = str | bytes | bytearray | memoryview | IO[bytes] | IO[str] | Iterable[bytes | str]
Chunks = Callable[[], Iterator[bytes]]
"""Each call starts from the beginning."""

CHUNK_BYTES = 2**20
_IN_MEMORY = (str, bytes, bytearray, memoryview)


@contextmanager
def replayable(content: Content) -> Iterator[Chunks]:
    """What can be read only once is spooled first, so that an exception in it surfaces before anything is sent."""
    if isinstance(content, _IN_MEMORY):
        yield partial(_split, content)
    elif _is_seekable_binary(content):
        yield partial(_read_from, content, content.tell())  # type: ignore[attr-defined]
    else:
        with tempfile.SpooledTemporaryFile(CHUNK_BYTES) as spool:
            _copy(_pieces(content), spool)
            yield partial(_read_from, spool, 0)


@asynccontextmanager
async def async_replayable(content: Content | AsyncIterable[bytes | str]) -> AsyncIterator[Chunks]:
    if not isinstance(content, AsyncIterable) and (isinstance(content, _IN_MEMORY) or _is_seekable_binary(content)):
        with replayable(content) as chunks:
            yield chunks
        return
    with tempfile.SpooledTemporaryFile(CHUNK_BYTES) as spool:
        if isinstance(content, AsyncIterable):
            async for piece in content:
                _copy([piece], spool)
        else:
            await asyncio.to_thread(_copy, _pieces(content), spool)  # a pipe or a generator may block
        yield partial(_read_from, spool, 0)


def _is_seekable_binary(content: Any) -> bool:
    if isinstance(content, io.TextIOBase) or not hasattr(content, "seekable"):
        return False
    return bool(content.seekable()) and isinstance(content.read(0), bytes)


def _pieces(content: Any) -> Iterator[object]:
    if hasattr(content, "read"):  # not by lines, as one line may be the whole file
        while piece := content.read(CHUNK_BYTES):
            yield piece
    elif isinstance(content, Iterable) and not isinstance(content, Mapping):
        yield from content
    else:
        yield content


def _copy(pieces: Iterable[object], spool: IO[bytes]) -> None:
    for piece in pieces:
        for chunk in _split(piece):
            spool.write(chunk)


def _split(piece: object) -> Iterator[bytes]:
    if isinstance(piece, str):
        step = CHUNK_BYTES if piece.isascii() else CHUNK_BYTES // 3
        return (well_formed(piece[start : start + step]).encode() for start in range(0, len(piece), step))
    if isinstance(piece, bytes | bytearray | memoryview):
        return (bytes(piece[start : start + CHUNK_BYTES]) for start in range(0, len(piece), CHUNK_BYTES))
    problem = f"a tool result is text, bytes, a file or an iterator of text or bytes; found {type(piece).__name__}"
    raise ContextError(Reason.INVALID_ARGUMENT, f"{problem}. Pass structured data through json.dumps")


def _read_from(file: Any, position: int) -> Iterator[bytes]:
    file.seek(position)
    while chunk := file.read(CHUNK_BYTES):
        yield chunk
