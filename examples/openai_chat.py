"""A streaming tool loop on OpenAI Chat Completions. Needs `agent-context serve` and OPENAI_API_KEY."""

import json
import uuid

from openai import OpenAI

from agent_context import Client

SCHEMA = {"type": "object", "properties": {"service": {"type": "string"}}, "required": ["service"]}
TOOLS = [{"type": "function", "function": {"name": "fetch_log", "parameters": SCHEMA}}]


def fetch_log(service: str) -> str:
    """Fetch a service's log."""
    return "\n".join(f"{service} request {n} took {n % 97} ms" for n in range(1, 3001))


openai = OpenAI()
session = Client().session(
    f"example-{uuid.uuid4()}", model="gpt-4o", system="You read logs.", tools=TOOLS, max_input_tokens=4000
)

new = [{"role": "user", "content": "Which of web and db is slower?"}]
while True:
    turn = session.assemble(new)
    print(turn)
    with openai.chat.completions.stream(**turn.request, stream_options={"include_usage": True}) as stream:
        reply = stream.get_final_completion()
    session.append([reply], usage=reply.usage)
    if not reply.choices[0].message.tool_calls:
        break
    # The next assemble answers any read_tool_result call, so pending_calls leaves those out.
    new = [
        {"role": "tool", "tool_call_id": call.id, "content": fetch_log(**json.loads(call.function.arguments))}
        for call in session.pending_calls(reply)
    ]

print(reply.choices[0].message.content)
