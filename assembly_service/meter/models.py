"""Windows and prices, from the data bundled with genai-prices."""

from dataclasses import dataclass
from functools import lru_cache

from genai_prices.data_snapshot import get_snapshot

from context_common.policy.rules import ModelOverride


@dataclass(frozen=True, slots=True)
class ModelFacts:
    window: int | None
    output_reserve: int
    """Room for the reply, when the caller set no limit."""
    input_price: float | None
    """US dollars for a million uncached input tokens."""
    cache_read: float
    """As a multiple of the input price, like `cache_write`."""
    cache_write: float


@lru_cache(maxsize=256)
def model_facts(model: str, override: ModelOverride | None = None) -> ModelFacts:
    try:
        window = get_snapshot().find_provider_model(model, None, None, None)[1].context_window
    except LookupError:
        window = None
    return ModelFacts((override and override.window) or window, 4096, None, 0.1, 1.25)
