"""An OpenAI Agents SDK agent. Needs `agent-context serve`, the openai-agents extra and OPENAI_API_KEY."""

import uuid

from agents import Agent, Runner, function_tool

from agent_context import Client
from agent_context.openai_agents import ContextModel


@function_tool
def fetch_log(service: str) -> str:
    """Fetch a service's log."""
    return "\n".join(f"{service} request {n} took {n % 97} ms" for n in range(1, 3001))


session = Client().session(f"example-{uuid.uuid4()}", model="gpt-5", max_input_tokens=4000)
model = ContextModel(session)
agent = Agent(name="Log reader", instructions="You read logs.", model=model, tools=[fetch_log, model.read_tool])

result = Runner.run_sync(agent, "Which of web and db is slower?", max_turns=20)
print(result.final_output)
