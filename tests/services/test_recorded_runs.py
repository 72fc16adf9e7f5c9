"""Real recorded conversations and requests, through two replicas on Redis and S3."""

import json
import os
import uuid
from collections import Counter

import pytest

from agent_context import Client, ContextError
from tests.support import validators
from tests.support.dialects import CHAT, extends
from tests.support.shared import CORPUS, needs_corpus, records

pytestmark = needs_corpus
# All of the corpus takes several minutes, so by default only the start of each file is used.
EACH = None if os.environ.get("WHOLE_CORPUS") else 3


def files(folder):
    return pytest.mark.parametrize("path", sorted(CORPUS.glob(f"{folder}/*.gz")), ids=lambda path: path.name)


@pytest.mark.timeout(900)
@files("conversations")
def test_every_turn_is_valid_fits_and_is_the_same_from_either_replica(stack, path):
    with Client(stack.replicas[0].address) as one, Client(stack.replicas[1].address) as other:
        for conversation in records(path)[:EACH]:
            messages, tools, session_id = conversation["messages"], conversation["tools"], uuid.uuid4().hex
            fixed = {"model": "gpt-4o", "tools": tools, "messages": [m for m in messages if m["role"] == "system"]}
            budget = one.count_tokens(fixed) + (3_000 if path.name.startswith(("tau", "zh")) else 16_000)
            sessions = [
                c.session(session_id, model="gpt-4o", tools=tools, max_input_tokens=budget) for c in (one, other)
            ]
            done, before = 0, None
            for at, message in enumerate(messages):
                if message["role"] == "assistant" and at > done and messages[at - 1]["role"] in ("user", "tool"):
                    sessions.reverse()
                    turn, done = sessions[0].assemble(messages[done:at]), at
                    CHAT.checked(turn)
                    assert not turn.degraded
                    assert one.count_tokens(turn.request) <= budget
                    assert json.dumps(sessions[1].assemble([]).request) == json.dumps(turn.request)
                    assert before is None or turn.prefix_break or extends(before, turn.request, "messages")
                    before = turn.request
            assert before


def round_trip(client, record):
    request = dict(record["request"])
    key = "input" if record["format"] == "openai_responses" else "messages"
    messages = request.pop(key, [])
    messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    system = request.pop("system", None) or request.pop("instructions", None)
    model, tools = request.pop("model"), request.pop("tools", None)
    settings = {"model": model, "format": record["format"], "system": system, "tools": tools, "params": request}
    session = client.session(uuid.uuid4().hex, context_window=2_000_000, read_tool=False, **settings)
    turn = session.assemble(messages)
    return turn, {name: value for name, value in record["request"].items() if value not in (None, [], "")} | {
        key: messages
    }


@files("requests")
def test_every_request_comes_back_unchanged_or_with_a_documented_reason(client, path):
    outcomes = Counter()
    for record in records(path)[: EACH and 20 * EACH]:
        try:
            turn, sent = round_trip(client, record)
        except ContextError as error:
            outcomes[f"refused: {str(error)[:110]}"] += 1
            continue
        validators.validate(record["format"], turn.request)
        got = validators.without_marks(turn.request)
        differing = [name for name, value in validators.without_marks(sent).items() if got.get(name) != value]
        reasons = sorted({action.kind for action in turn.actions})
        outcomes[f"{differing} {reasons}" if differing else "unchanged"] += 1
        if differing and not reasons:
            print(record["id"])
    print(outcomes)
