"""How strongly a line says that something failed."""

import re

from tool_processor.search import Index

FATAL, STRONG, ERROR, WEAK = 10.0, 8.0, 5.0, 2.0

# A line is graded only if it holds one of these, which are cheap to look for.
_WORD_CUES = """err fail fatal panic exception traceback warn crit emerg severe assert denied refused timeout unable
cannot can't couldn invalid unexpected expected killed abort segm vulnerab missing crash caused deadlock mismatch
✗ ✖ ✘ ● ⨯ × 错误 失败 异常 超时 警告"""
STATUS_CUES = ('" 50', 'status":5', 'status": 5', "status=5", "status: 5", 'code":5', 'level":5', 'level":6')
_CUES = (*_WORD_CUES.split(), "timed out", "not ", "no such", "out of mem", "exit code", "exit status", *STATUS_CUES)

_HARMLESS = re.compile(
    r"^\W*(?:ok|PASS(?:ED)?|SKIP(?:PED)?|XFAIL|RUN|PAUSE|CONT|Compiling|Downloading|Downloaded|Checking)\b|^\s*[✓✔√]"
    r"|\b(?:PASSED|XFAIL|SKIPPED)\b|\.\.\. (?:ok|skipped|expected failure)"
)
_NO_FAILURES = re.compile(
    r"\b(?:0|no|zero|without) (?:tests? )?(?:error|fail|warning)\w*"
    r"|(?:error|err|fail(?:ure|ed)?|warning)s?\"?\s?[:=]\s{0,3}(?:0\b|null|false|none|nil|<nil>|\"\"|\[\])",
    re.IGNORECASE,
)
_GRADES = tuple(
    (grade, re.compile(form).search)
    for grade, form in (
        (
            FATAL,
            r"\b(?:FATAL|PANIC|CRITICAL|EMERG(?:ENCY)?)\b|\b[Ff]atal(?: error)?:|\bpanic:|panicked at|##\[error\]"
            r"|[\[=\"](?:fatal|crit|critical|emerg)\b|Segmentation fault|OutOfMemory|[Oo]ut of memory|OOMKilled|致命"
            r"|level\":60",
        ),
        (
            STRONG,
            r"(?<![\w/-])FAIL(?:ED|URES?)?(?![\w/-])|\berror(?:\[\w+\]| [A-Z]+[0-9]+)?:|(?:Error|Exception|Failure)(?::|$)"
            r"|^\s*ERROR:|Traceback \(most|Caused by:|^E {3}|\b[1-9][0-9]* (?:tests? |of \w+ tests )?(?:failed|failing|errors?)\b"
            r"|[✗✖✘●⨯] |^\s*× |^\s*not ok\b|\.\.\.Failed|ERR!|\bassertion\b.{0,80}failed|[0-9]\s+error\s\s",
        ),
        (
            ERROR,
            r"\b(?:ERROR|SEVERE|ERR)\b|[\[=\"]error[\]\"\s]|\bError=|(?<![\w/.-])(?:[Ff]ailed|[Ff]ailure|Error)(?![\w/-])"
            r"|[a-z]Exception\b|exit(?:ed|ing)?(?: with)? (?:code|status):? [1-9]|[Tt]imed out|(?:[Pp]ermission|[Aa]ccess) denied"
            r"|[Cc]onnection refused|CrashLoop|\bKilled\b|\bdeadlock\b|\bvulnerabilit|错误|失败|异常"
            r"|HTTP/[0-9.]+\" 50[0-9]|(?:status|[cC]ode)\"?[=:] ?5[0-9][0-9]\b|level\":50|Unexpected exception",
        ),
        (
            WEAK,
            r"(?i)(?<![\w/.-])(?:warn(?:ing)?|errors?|fail(?:s|ing)?|unable|cannot|can't|could(?:n't| not)|invalid|denied"
            r"|refused|(?:un)?expected|not found|no such|missing|abort(?:ed|ing)?|crash(?:ed)?|mismatch(?:ed)?|exception"
            r"|timeout)(?![\w/=-])|超时|警告",
        ),
    )
)
_FRAME = re.compile(r"\s+(?:at \S|File \"|\.\.\. [0-9]+ |[0-9]+: |/\S+:[0-9]+)|Caused by:|goroutine [0-9]|\t")


def suspects(index: Index) -> list[int]:
    """The units that are worth grading."""
    return sorted({unit for cue in _CUES for unit in index.holding(cue)})


def severity(line: str) -> float:
    """0 for a line that reports no failure."""
    line = line if len(line) <= 1200 else f"{line[:600]} {line[-600:]}"
    if _HARMLESS.search(line[:200]):
        return 0.0
    line = _NO_FAILURES.sub(" ", line)
    return next((grade for grade, found_in in _GRADES if found_in(line)), 0.0)


def is_frame(line: str) -> bool:
    """Whether the line continues a stack trace."""
    return bool(_FRAME.match(line))
