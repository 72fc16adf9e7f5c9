"""Makes one tool result fit its budget."""

from typing import BinaryIO

from context_common.previews import head_and_tail, where_to_read
from context_common.tokens import count_tokens
from tool_processor.job import Job, Reduction


def reduce(source: BinaryIO, size: int, job: Job) -> Reduction:
    source.seek(0)
    text = source.read().decode(errors="replace")
    original = count_tokens(text, job.encoding)
    density = job.ruling.rule.density or "normal"
    if original <= job.budget:
        return Reduction(text, original, original, density)
    text = head_and_tail(text, job.budget, lambda t: count_tokens(t, job.encoding), where_to_read(job.ref, job.readable))
    return Reduction(text, count_tokens(text, job.encoding), original, density, ("head_and_tail",), over_cap=True)
