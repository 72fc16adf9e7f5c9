"""A LangChain agent. Needs `agent-context serve`, the langchain extra, langchain-openai and OPENAI_API_KEY."""

import uuid

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from agent_context import Client
from agent_context.langchain import ContextMiddleware


def fetch_log(service: str) -> str:
    """Fetch a service's log."""
    return "\n".join(f"{service} request {n} took {n % 97} ms" for n in range(1, 3001))


agent = create_agent(
    "openai:gpt-4o",
    tools=[fetch_log],
    system_prompt="You read logs.",
    middleware=[ContextMiddleware(Client(), max_input_tokens=4000)],
    checkpointer=InMemorySaver(),
)

config = {"configurable": {"thread_id": f"example-{uuid.uuid4()}"}}  # the thread id names the session
state = agent.invoke({"messages": [{"role": "user", "content": "Which of web and db is slower?"}]}, config)
print(state["messages"][-1].text)
