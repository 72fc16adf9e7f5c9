"""A streaming tool loop on OpenAI Responses. Needs `agent-context serve` and OPENAI_API_KEY."""

import json
import uuid

from openai import OpenAI

from agent_context import Client

SCHEMA = {"type": "object", "properties": {"service": {"type": "string"}}, "required": ["service"]}
TOOLS = [{"type": "function", "name": "fetch_log", "parameters": SCHEMA}]


def fetch_log(service: str) -> str:
    """Fetch a service's log."""
    return "\n".join(f"{service} request {n} took {n % 97} ms" for n in range(1, 3001))


openai = OpenAI()
session = Client().session(
    f"example-{uuid.uuid4()}",
    model="gpt-5",
    format="openai_responses",
    system="You read logs.",
    tools=TOOLS,
    params={"store": False, "include": ["reasoning.encrypted_content"]},
    max_input_tokens=4000,
)

new = [{"role": "user", "content": "Which of web and db is slower?"}]
while True:
    turn = session.assemble(new)
    print(turn)
    with openai.responses.stream(**turn.request) as stream:
        reply = stream.get_final_response()
    session.append([reply], usage=reply.usage)
    if not any(item.type == "function_call" for item in reply.output):
        break
    # The next assemble answers any read_tool_result call, so pending_calls leaves those out.
    new = [
        {"type": "function_call_output", "call_id": call.call_id, "output": fetch_log(**json.loads(call.arguments))}
        for call in session.pending_calls(reply)
    ]

print(reply.output_text)
