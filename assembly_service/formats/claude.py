"""Which generation a Claude model belongs to, from any spelling of its name."""

import re

# claude-3-5-haiku-latest, claude-sonnet-4-20250514, us.anthropic.claude-opus-4-1-v1:0, anthropic/claude-opus-4.7
_VERSION = re.compile(r"claude-(?:[a-z]{1,20}-)?v?([0-9]{1,2})(?:[-.]([0-9])(?![0-9]))?")
_NEWEST = (99, 0)


def claude_version(model: str) -> tuple[int, int] | None:
    """None for another maker's model. A Claude with no number is taken for the newest."""
    name = model.lower()
    if found := _VERSION.search(name):
        return int(found[1]), int(found[2] or 0)
    return _NEWEST if "claude" in name else None
