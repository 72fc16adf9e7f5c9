import pytest

from tests.window.conversations import FORMATS, Conversation


@pytest.fixture(params=FORMATS)
def talk(request):
    return Conversation(request.param)
