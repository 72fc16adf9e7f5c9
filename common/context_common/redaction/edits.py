"""Replacing spans of bytes, in a whole text or in one that arrives in pieces."""

from collections.abc import Callable, Iterable, Iterator

MARK = b"[redacted]"
LOOK_BEHIND_BYTES = 64 << 10
_REST_WITHHELD = b"\n[the rest is withheld: a redacted value is too long to find its end]"

Edit = tuple[int, int, bytes]
"""Start, end, and what goes in their place."""
Finder = Callable[[bytes, int, int], Iterable[Edit]]
"""Gives, in order and apart, the edits that begin between two offsets of a text. They may end anywhere."""


def apply(text: bytes, edits: Iterable[Edit], start: int = 0, stop: int | None = None) -> tuple[bytes, int]:
    """The edited text from `start` to `stop`, or to the end of the last edit if later, and where that was."""
    edited, at = bytearray(), start
    for begin, end, replacement in edits:
        edited += text[at:begin]
        edited += replacement
        at = end
    stop = max(at, len(text) if stop is None else stop)
    return bytes(edited + text[at:stop]), stop


class Rewriter:
    """Runs a finder over a stream. It always sees `reach` bytes past the place where an edit begins."""

    def __init__(self, finder: Finder, reach: int) -> None:
        self._finder = finder
        self._reach = reach
        self.changed = False

    def rewrite(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        window, start = b"", 0
        for piece in pieces:
            window += piece
            if len(window) - start < 2 * self._reach:
                continue
            edited, stop = self._edit(window, start, len(window) - self._reach)
            yield edited
            if stop == len(window):
                self.changed = True
                yield _REST_WITHHELD
                return
            start = min(stop, LOOK_BEHIND_BYTES)
            window = window[stop - start :]
        yield self._edit(window, start, len(window))[0]

    def _edit(self, window: bytes, start: int, stop: int) -> tuple[bytes, int]:
        edited, stop = apply(window, self._finder(window, start, stop), start, stop)
        self.changed = self.changed or edited != window[start:stop]
        return edited, stop
