"""Columns under a redacted name: CSV with any usual separator, Markdown, and tables aligned with spaces."""

import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass

from context_common.redaction.edits import LOOK_BEHIND_BYTES, MARK, Edit
from context_common.redaction.secrets import Secrets

_ALIGNED = b"  "
_SEPARATORS = (b"\t", b",", b";", b"|", "，".encode(), "│".encode(), _ALIGNED)
_GAP = re.compile(rb"  +")
_LINE = re.compile(rb"[^\r\n]*+")
_LINE_BREAKS = re.compile(rb"[\r\n]*+")
_QUOTED = re.compile(rb' ?"(?:[^"]++|"")*+(?P<closed>" ?)?')
_RULE = re.compile(rb"[-=+:| \t]*+")
# A table inside a string of JSON that cannot be parsed: its header has the name, and its line ends are escaped.
_BEFORE_ESCAPED_CELL = re.compile(rb'(?<=[,;|"])|(?<=[,;|] )|(?<=\\[nt])')
_AFTER_ESCAPED_CELL = re.compile(rb'(?:\\++")? ?(?=[,;|]|\\++[nrt])(?:[^"\\\n]|\\++[^nr\\]){0,2000}+\\++[nr]')
_STRING_REST = re.compile(rb'(?:[^"\\]++|\\.?)*+', re.DOTALL)

_Steps = Generator[Edit, None, int]
"""Edits, and then the offset to go on from."""


@dataclass(frozen=True, slots=True)
class _Table:
    separator: bytes
    width: int
    columns: frozenset[int]

    def suspects(self, width: int) -> set[int]:
        """A stray separator moves a value to the right; an empty cell of an aligned table moves it to the left."""
        extra = max(0, width - self.width)
        missing = max(0, self.width - width) if self.separator == _ALIGNED and width > 1 else 0
        return {at for column in self.columns for at in range(max(0, column - missing), column + extra + 1)}


class Columns:
    """A finder that remembers the last header. Nothing marks the end of a table, so it lasts until the next."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._table: _Table | None = None

    def __call__(self, text: bytes, start: int, stop: int) -> Iterator[Edit]:
        while start < stop:
            name = self._secrets.find_name(text, start)
            begin, end = name if name and name[0] < stop else (stop, stop)
            if self._table:
                start = yield from self._rows(self._table, text, start, begin, stop)
                if start > begin or start >= stop:
                    continue
            if begin == stop:
                return
            start = yield from self._look_for_header(text, begin, end)

    def _rows(self, table: _Table, text: bytes, start: int, until: int, stop: int) -> _Steps:
        """Edits rows up to and including the one that holds `until`, unless that one is a header."""
        while start <= until and start < stop:
            line_end = _end(_LINE, text, start)
            if until < min(line_end, stop) and self._header(text, start, line_end):
                break
            cells, end = _row(text, start, line_end, table)
            if not _RULE.fullmatch(text, start, end):
                for at in table.suspects(len(cells)):
                    if at < len(cells) and cells[at].strip():
                        cells[at] = MARK
            after = _end(_LINE_BREAKS, text, end)
            yield start, after, (table.separator.join(cells) if MARK in cells else text[start:end]) + text[end:after]
            start = after
        return start

    def _look_for_header(self, text: bytes, name: int, name_end: int) -> _Steps:
        if _BEFORE_ESCAPED_CELL.match(text, name) and (header := _AFTER_ESCAPED_CELL.match(text, name_end)):
            end = _end(_STRING_REST, text, header.end())
            yield header.end(), end, MARK
            return end
        floor = max(0, name - LOOK_BEHIND_BYTES)
        start = max(text.rfind(b"\n", floor, name), text.rfind(b"\r", floor, name), floor - 1) + 1
        end = _end(_LINE, text, name, name + LOOK_BEHIND_BYTES)
        if end - start >= LOOK_BEHIND_BYTES:
            return name_end
        if table := self._header(text, start, end):
            # A row may look like a header, so the columns of a table of the same shape stay hidden.
            old = self._table
            same = old and (old.separator, old.width) == (table.separator, table.width)
            self._table = _Table(table.separator, table.width, table.columns | old.columns) if old and same else table
            yield end, end, b""
        return end if table else max(name_end, end if b"\\" not in text[name:end] else 0)

    def _header(self, text: bytes, start: int, end: int) -> _Table | None:
        line = text[start : min(end, start + LOOK_BEHIND_BYTES)]
        if end - start >= LOOK_BEHIND_BYTES or line.lstrip().startswith(b"{") or b'":' in line:
            return None
        for separator in _SEPARATORS:
            cells, _ = _row(line, 0, len(line), _Table(separator, 0, frozenset()))
            labels = [cell.decode(errors="replace").strip(" \"'`*[]#\ufeff") for cell in cells]
            columns = frozenset(at for at, label in enumerate(labels) if self._secrets.is_name(label))
            alone = sum(map(bool, labels)) == 1
            if columns and not (alone and (start or self._table)) and not _is_data(text, start, labels, separator):
                return _Table(separator, len(cells), columns)
        return None


def _is_data(text: bytes, start: int, labels: list[str], separator: bytes) -> bool:
    """`17,email,open` under a full row of the same width is a record whose value happens to be the name."""
    if not start or not any(label[:1].isdigit() for label in labels):
        return False
    above = text[max(0, start - LOOK_BEHIND_BYTES) : start].splitlines()[-1]
    cells, _ = _row(above, 0, len(above), _Table(separator, 0, frozenset()))
    return len(cells) == len(labels) and 2 * sum(bool(cell.strip()) for cell in cells) > len(cells)


def _end(pattern: re.Pattern[bytes], text: bytes, start: int, stop: int | None = None) -> int:
    found = pattern.match(text, start, len(text) if stop is None else stop)
    return found.end() if found else start


def _row(text: bytes, start: int, line_end: int, table: _Table) -> tuple[list[bytes], int]:
    """The cells as they are written, and the row's end, which a quoted cell can put on a later line."""
    line = text[start:line_end]
    if table.separator == _ALIGNED:
        return _GAP.split(line.rstrip()), line_end
    if b'"' not in line:
        return line.split(table.separator), line_end
    cells: list[bytes] = []
    while True:
        past = _quoted_end(text, start, table.separator, secret=len(cells) in table.columns)
        if past > line_end:
            line_end = _end(_LINE, text, past)
        end = text.find(table.separator, past, line_end)
        cells.append(text[start : end if end >= 0 else line_end])
        if end < 0:
            return cells, line_end
        start = end + len(table.separator)


def _quoted_end(text: bytes, start: int, separator: bytes, secret: bool) -> int:
    """A stray quote in an open column must not turn the rows below it, secrets and all, into one visible cell."""
    quoted = _QUOTED.match(text, start)
    if not quoted:
        return start
    if not quoted["closed"]:
        return quoted.end() if secret else start
    ends_cell = quoted.end() == len(text) or text.startswith((separator, b"\r", b"\n"), quoted.end())
    return quoted.end() if ends_cell else start
