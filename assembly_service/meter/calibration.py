"""Corrects a session's estimates from the usage that its provider reports."""

import math

import msgspec

# Outside these ratios a report is about something else: another request, or a provider's own tool loop.
_LEAST_RATIO, _MOST_RATIO = 0.4, 3.0
# What a provider may add to any request without our knowing: a template, a hidden prompt.
_OVERHEAD = 600
# In a smaller request, overhead would be mistaken for a ratio.
_TELLING_ESTIMATE = 500
_MARGIN = 0.02
_REMEMBERED = 4


class Calibration(msgspec.Struct, frozen=True, array_like=True):
    """Stored with the session: only add fields, at the end, with defaults."""

    reports: tuple[tuple[int, int], ...] = ()
    """The latest (estimate, actual) pairs, oldest first."""

    def observed(self, estimate: int, actual: int) -> "Calibration":
        if estimate <= 0 or not _LEAST_RATIO * estimate <= actual <= _MOST_RATIO * estimate + _OVERHEAD:
            return self
        return Calibration((*self.reports, (estimate, actual))[-_REMEMBERED:])

    def predict(self, estimate: int) -> int:
        if not self.reports:
            return estimate
        return math.ceil(estimate * max(actual / seen for seen, actual in self.reports))

    def allowance(self, limit: int) -> int:
        """The largest estimate whose prediction is within `limit`, or 0 if there is none."""
        low, high = 0, max(0, math.ceil(limit / _LEAST_RATIO))
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if self.predict(middle) <= limit else (low, middle - 1)
        return low
