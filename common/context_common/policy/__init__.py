"""Policy: the files that teams write, and what they say about one tool, profile or model."""

from context_common.policy.loading import PolicyError
from context_common.policy.resolution import Policy
from context_common.policy.source import PolicySource

__all__ = ["Policy", "PolicyError", "PolicySource"]
