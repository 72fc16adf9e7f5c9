"""A streaming tool loop on Anthropic Messages, with asyncio. Needs `agent-context serve` and ANTHROPIC_API_KEY."""

import asyncio
import uuid

from anthropic import AsyncAnthropic

from agent_context import AsyncClient

SCHEMA = {"type": "object", "properties": {"service": {"type": "string"}}, "required": ["service"]}
TOOLS = [{"name": "fetch_log", "input_schema": SCHEMA}]


def fetch_log(service: str) -> str:
    """Fetch a service's log."""
    return "\n".join(f"{service} request {n} took {n % 97} ms" for n in range(1, 3001))


async def run_tool(session, call):
    """A result may also go in raw, as in the other examples. This way, parallel results are processed in parallel."""
    result = await session.process_tool_result(fetch_log(**call.input), tool=call.name, call_id=call.id)
    return {"type": "tool_result", "tool_use_id": call.id, "content": result.text}


async def main():
    async with AsyncAnthropic() as anthropic, AsyncClient() as client:
        session = client.session(
            f"example-{uuid.uuid4()}",
            model="claude-sonnet-4-6",
            format="anthropic_messages",
            system="You read logs.",
            tools=TOOLS,
            params={"max_tokens": 4096, "thinking": {"type": "adaptive"}},
            max_input_tokens=4000,
        )
        new = [{"role": "user", "content": "Which of web and db is slower?"}]
        while True:
            turn = await session.assemble(new)
            print(turn)
            async with anthropic.messages.stream(**turn.request) as stream:
                reply = await stream.get_final_message()
            await session.append([reply], usage=reply.usage)
            if reply.stop_reason != "tool_use":
                break
            # The next assemble answers any read_tool_result call, so pending_calls leaves those out.
            results = await asyncio.gather(*(run_tool(session, call) for call in session.pending_calls(reply)))
            new = [{"role": "user", "content": results}] if results else []
        print(reply.content[-1].text)


asyncio.run(main())
