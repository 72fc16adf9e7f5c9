"""Columns under a redacted name: CSV with any usual separator, Markdown, and tables aligned with spaces."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from context_common.redaction.edits import LOOK_BEHIND_BYTES, MARK, Edit
from context_common.redaction.secrets import Secrets

_ALIGNED = b"  "
_SEPARATORS = (b"\t", b",", b";", b"|", "，".encode(), "│".encode(), _ALIGNED)
_GAP = re.compile(rb"  +")
_LINE = re.compile(rb"[^\r\n]*+")
_LINE_BREAKS = re.compile(rb"[\r\n]*+")
_QUOTED = re.compile(rb' ?"(?:[^"]++|"")*+(?P<closed>" ?)?')
_JSON_MEMBER = re.compile(rb'[{,]\s*+"[^"]*+":|^\s*+"[^"]*+":', re.MULTILINE)
_RULE = re.compile(rb"[-=+:| \t]*+")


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
        name = self._secrets.find_name(text, start)
        while start < stop:
            if name and name[0] < start:
                name = self._secrets.find_name(text, start)
            if self._table:
                line, line_end = start, _end(_LINE, text, start)
                edit = _hide_cells(text, start, line_end, self._table)
            elif name and name[0] < stop:
                line, line_end = _line_start(text, name[0]), _end(_LINE, text, name[0])
                edit = (line_end, line_end, b"")
            else:
                return
            if name and name[0] < line_end and (header := self._header(text, line, line_end)):
                self._table = _next_table(self._table, header, text, line)
            if self._table:
                yield edit
            start = edit[1]

    def _header(self, text: bytes, start: int, end: int) -> _Table | None:
        if end - start >= LOOK_BEHIND_BYTES or _JSON_MEMBER.search(text, start, end):
            return None
        for separator in _SEPARATORS:
            if separator != b"\t" and text.find(separator, start, end) < 0:
                continue
            cells = _cells(text[start:end], separator)
            labels = [cell.decode(errors="replace").strip(" \"'`*[]#\ufeff") for cell in cells]
            columns = frozenset(at for at, label in enumerate(labels) if self._secrets.is_name(label))
            alone = sum(map(bool, labels)) == 1
            if columns and not (alone and (start or self._table)) and not _is_data(text, start, labels, separator):
                return _Table(separator, len(cells), columns)
        return None


def _hide_cells(text: bytes, start: int, line_end: int, table: _Table) -> Edit:
    """Also for a row with nothing to hide, so that the next piece of a large result starts at a row."""
    cells, end = _row(text, start, line_end, table)
    hidden = [at for at in table.suspects(len(cells)) if at < len(cells) and cells[at].strip()]
    after = _end(_LINE_BREAKS, text, end)
    if not hidden or _RULE.fullmatch(text, start, end):
        return start, after, text[start:after]
    for at in hidden:
        cells[at] = MARK
    return start, after, table.separator.join(cells) + text[end:after]


def _next_table(old: _Table | None, new: _Table, text: bytes, line: int) -> _Table:
    """A row can look like a header, so a table's columns stay hidden unless another has clearly begun."""
    if not old:
        return new
    if old.separator != new.separator:
        is_row = len(_cells(text[line : _end(_LINE, text, line)], old.separator)) >= old.width > 1
        return old if is_row else new
    if old.width != new.width and not _line_above(text, line).strip():
        return new
    return _Table(old.separator, min(old.width, new.width), old.columns | new.columns)


def _is_data(text: bytes, start: int, labels: list[str], separator: bytes) -> bool:
    """`17,email,open` under a full row of the same width is a record whose value happens to be the name."""
    if not start or not any(label[:1].isdigit() for label in labels):
        return False
    cells = _cells(_line_above(text, start), separator)
    return len(cells) == len(labels) and all(
        cell.strip() or not label for cell, label in zip(cells, labels, strict=True)
    )


def _end(pattern: re.Pattern[bytes], text: bytes, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start


def _line_start(text: bytes, offset: int) -> int:
    floor = max(0, offset - LOOK_BEHIND_BYTES)
    floor = max(floor, text.rfind(b"\n", floor, offset) + 1)
    return max(floor, text.rfind(b"\r", floor, offset) + 1)


def _line_above(text: bytes, line: int) -> bytes:
    end = max(0, line - (2 if text.endswith(b"\r\n", 0, line) else 1))
    return text[_line_start(text, end) : end]


def _cells(line: bytes, separator: bytes) -> list[bytes]:
    return _row(line, 0, len(line), _Table(separator, 0, frozenset()))[0]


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
