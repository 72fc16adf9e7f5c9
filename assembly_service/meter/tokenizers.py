import math
from collections.abc import Sequence
from dataclasses import dataclass

from context_common.tokens import Encoding, count_each


@dataclass(frozen=True, slots=True)
class Tokenizer:
    encoding: Encoding
    scale: float = 1.0

    def count(self, texts: Sequence[str]) -> int:
        return math.ceil(self.scale * sum(count_each(texts, self.encoding)))

    def in_encoding(self, tokens: int, sample: str) -> int:
        return int(tokens / self.scale)


def tokenizer_for(model: str) -> Tokenizer:
    return Tokenizer("o200k_base", 1.0 if model.startswith(("gpt-", "o1", "o3", "o4")) else 1.25)
