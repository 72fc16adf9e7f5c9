"""What is not left to the model: whether its ids and figures are real, and which lines report a failure."""

import re
from collections.abc import Iterator

_LIST_NUMBER = re.compile(r"^[ \t#*]*\d{1,2}[.)、](?!\d)", re.MULTILINE)
_THOUSANDS = re.compile(r"(?<![\d.])\d{1,3}(?:,\d{3})+(?!\d)")
_WORD = re.compile(r"[a-z0-9]++(?:(?:://|[-_.:/@+])[a-z0-9]++)*+")
_FACT = re.compile(r"\d|@|://")
_UNIT = re.compile(r"(\d+(?:\.\d+)?)-?[a-z]{1,8}")
_DIGIT_BEFORE = re.compile(r"(?<=\d)|(?<=\d\.)")
_DIGIT_AFTER = re.compile(r"\d|\.0*[1-9]")
_ZEROS = re.compile(r"0*(?!\d)")

_NOTHING = r"(?![\"\\]*(?:null|false|none|0)\b|\[\s*\]|\{\s*\}|\\?\"\\?\")"
_FAILURE = re.compile(
    r"\b(?:ERROR|FATAL|FAIL|FAILURE|CRITICAL|PANIC|Traceback|[A-Z]\w{0,60}(?:Error|Exception))\b"
    r"|(?i:\b(?:(?:is_?)?errors?|error_?(?:message|msg|code)|err_?msg|exception|fatal|panic|failed)\\?[\"']?\s*+[:=]\s*+"
    + _NOTHING
    + r"|\b(?:status|state|level|result|outcome)\\?[\"']?\s*+[:=]\s*+\\?[\"']?(?:error|fatal|failure|[45]\d\d)\b"
    r"|\b(?:success|ok)\\?[\"']?\s*+[:=]\s*+false|\[error\]"
    r"|(?<!\b0 )\b(?:failed|denied|timed out)\b(?!\\?[\"']?\s*[:=]))"
    r"|失败|错误|异常"
)
_WHOLE_LINE_CHARS = 400
_DIGITS = re.compile(r"\d+")


def invents(summary: str, source: str) -> bool:
    """Whether the summary has a figure, id, address or URL that the source does not."""
    source = source.lower()
    source += "\n" + " ".join(number.replace(",", "") for number in _THOUSANDS.findall(source))
    text = _THOUSANDS.sub(lambda number: number[0].replace(",", ""), _LIST_NUMBER.sub("", summary.lower()))
    facts = {word for word in _WORD.findall(text) if _FACT.search(word)}
    return not all(_occurs(fact, source) or _occurs(_without_unit(fact), source) for fact in facts)


def _without_unit(fact: str) -> str:
    found = _UNIT.fullmatch(fact)
    return found[1] if found else fact


def _occurs(fact: str, source: str) -> bool:
    """Whole, so that W12 is not found in W123, nor 19 in 19.99. 12.5 is found in 12.50."""
    at = source.find(fact)
    while at >= 0:
        end = at + len(fact)
        if "." in fact and (zeros := _ZEROS.match(source, end)):
            end = zeros.end()
        starts = not (fact[0].isdigit() and _DIGIT_BEFORE.match(source, at))
        if starts and not (fact[-1].isdigit() and _DIGIT_AFTER.match(source, end)):
            return True
        at = source.find(fact, at + 1)
    return False


def error_lines(text: str, most: int) -> list[str]:
    """Word for word; the first of those that differ only in their numbers, with a count. Stops past `most` kinds."""
    kinds: dict[str, tuple[str, int]] = {}
    for line in _failures(text):
        first, count = kinds.get(kind := _DIGITS.sub("0", line), (line, 0))
        kinds[kind] = first, count + 1
        if len(kinds) > most:
            break
    return [line if count == 1 else f"{line} [and {count - 1:,} like it]" for line, count in kinds.values()]


def _failures(text: str) -> Iterator[str]:
    """A long line, such as minified JSON, gives the stretch around each failure."""
    for line in text.split("\n"):
        at = 0
        while found := _FAILURE.search(line, at):
            if len(line) <= _WHOLE_LINE_CHARS:
                yield line.rstrip()
                break
            start, at = max(at, found.start() - _WHOLE_LINE_CHARS // 4), found.end() + _WHOLE_LINE_CHARS // 2
            yield f"{'…' if start else ''}{line[start:at]}{'…' if at < len(line) else ''}"
