"""Compares our predicted prefix reuse with what a real model server reports, through a compaction or two.

python -m benchmarks.prefix_reuse http://127.0.0.1:8080/v1
"""

import argparse
import tempfile

import openai

from agent_context import Client
from benchmarks.texts import prose
from tests.support.services import Service


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="an OpenAI-compatible server that reports cached_tokens, such as llama-server")
    parser.add_argument("--model", default="local")
    asked = parser.parse_args()
    model = openai.OpenAI(base_url=asked.url, api_key="unused")
    with tempfile.TemporaryDirectory() as folder, Service("serve", folder) as server, Client(server.address) as client:
        settings = {"system": prose(1_200), "max_input_tokens": 2_000, "params": {"max_tokens": 8, "temperature": 0}}
        session, gaps = client.session("reuse", model=asked.model, **settings), []
        print("turn  predicted  reported  predicted cached  reported cached  break")
        for _ in range(24):
            turn = session.assemble([{"role": "user", "content": prose(600)}])
            reply = model.chat.completions.create(**turn.request)
            session.append([reply], usage=reply.usage)
            total, cached = reply.usage.prompt_tokens, reply.usage.prompt_tokens_details.cached_tokens
            gaps.append(abs(turn.cached_tokens / turn.input_tokens - cached / total))
            sizes = f"{turn.input_tokens:>11}{total:>10}{turn.cached_tokens:>18}{cached:>17}"
            print(f"{turn.number:>4}{sizes}  {turn.prefix_break or ''}", flush=True)
    print(f"Cached shares differ by {sum(gaps) / len(gaps):.1%} on average, and {max(gaps):.1%} at most.")


if __name__ == "__main__":
    main()
