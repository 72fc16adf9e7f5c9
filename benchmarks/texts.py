"""Seeded content. The prose is real English, since made-up words would count and compress unlike it."""

import json
import random
from collections.abc import Iterator
from pydoc_data.topics import topics

_PROSE = " ".join(" ".join(topics.values()).split())
_rng = random.Random(1)


def prose(chars: int) -> str:
    start = _rng.randrange(len(_PROSE) - chars)
    return _PROSE[start : start + chars]


def exchange(reply_chars: int = 800, request_chars: int = 200) -> list[dict[str, str]]:
    """What is new in a turn: the last reply, and the next request."""
    return [{"role": "assistant", "content": prose(reply_chars)}, {"role": "user", "content": prose(request_chars)}]


def log_pieces(megabytes: int) -> Iterator[bytes]:
    """A web server's log, with one failure in each megabyte."""
    for piece in range(megabytes):
        lines = [
            f"2026-03-09T10:{n // 60 % 60:02}:{n % 60:02}Z INFO {_rng.choice(('GET', 'PUT', 'POST'))} "
            f"/{_rng.choice(('items', 'carts', 'users'))}/{_rng.getrandbits(40)} trace={_rng.getrandbits(64):016x} "
            f"served in {_rng.randrange(900)} ms\n"
            for n in range(12_000)
        ]
        lines[5_000] = f"2026-03-09T10:00:00Z ERROR shard {piece} timed out\n"
        yield "".join(lines).encode()[:999_999] + b"\n"


def records(megabytes: float) -> bytes:
    rows = (
        {"id": f"W{_rng.getrandbits(40)}", "total": _rng.randrange(10**5) / 100, "status": "sent", "note": prose(130)}
        for _ in range(int(megabytes * 4_850))
    )
    return json.dumps(list(rows)).encode()
