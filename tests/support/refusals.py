from contextlib import contextmanager

import pytest

from agent_context import ContextError


@contextmanager
def refused(reason, naming=""):
    with pytest.raises(ContextError) as caught:
        yield caught
    assert caught.value.reason == reason, caught.value
    assert naming in str(caught.value)
