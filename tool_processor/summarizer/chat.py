"""One call to a Chat Completions endpoint."""

import asyncio
import json
import re
from dataclasses import dataclass
from typing import Any

import httpx

_MOST_REPLY_BYTES = 1 << 20
_THINKING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)", re.DOTALL)
# A server that fails to parse its model's tool call passes it on as text.
_CALL_AS_TEXT = re.compile(r'<tool_call>|<function[=_]|\[TOOL_CALLS\]|\A\{\s*"(?:name|error)"\s*:')


class Unusable(Exception):
    """Why there is no summary, in words that quote no content."""


@dataclass(frozen=True, slots=True)
class Call:
    instructions: str
    material: str
    max_tokens: int
    cut_short_is_usable: bool = False


class Chat:
    def __init__(self, url: str, model: str, api_key: str, concurrency: int) -> None:
        base = httpx.URL(url)
        path = base.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        self._url = base.copy_with(path=f"{path}/chat/completions")
        self._model = model
        self._places = asyncio.Semaphore(concurrency)
        self._reasoning_model = False
        # The caller's deadline covers every stage of a call, so httpx needs none.
        self._http = httpx.AsyncClient(headers={"Authorization": f"Bearer {api_key}"} if api_key else {}, timeout=None)

    async def complete(self, call: Call) -> str:
        async with self._places:
            status, reply = await self._post(call)
            if status == 400 and b"max_completion_tokens" in reply:
                # OpenAI's reasoning models refuse max_tokens and temperature, and most other servers know no other.
                self._reasoning_model = True
                status, reply = await self._post(call)
        if status != 200:
            raise Unusable(f"the endpoint answered {status}")
        return _text(json.loads(reply)["choices"][0], call)

    async def close(self) -> None:
        await self._http.aclose()

    async def _post(self, call: Call) -> tuple[int, bytes]:
        messages = [{"role": "system", "content": call.instructions}, {"role": "user", "content": call.material}]
        limits = {"max_tokens": call.max_tokens, "temperature": 0}
        if self._reasoning_model:
            limits = {"max_completion_tokens": call.max_tokens}
        reply = bytearray()
        body = {"model": self._model, "messages": messages, **limits}
        async with self._http.stream("POST", self._url, json=body) as response:
            async for piece in response.aiter_bytes():
                reply += piece
                if len(reply) > _MOST_REPLY_BYTES:
                    raise Unusable("the reply is too long")
        return response.status_code, bytes(reply)


def _text(choice: dict[str, Any], call: Call) -> str:
    message, ending = choice["message"], choice.get("finish_reason")
    text = _THINKING.sub("", message.get("content") or "").strip()
    if message.get("tool_calls") or message.get("function_call") or _CALL_AS_TEXT.search(text):
        raise Unusable("the model called a tool")
    if message.get("refusal") or ending in ("content_filter", "error"):
        raise Unusable("the model refused")
    if "<material>" in text or "<task>" in text:
        raise Unusable("the model repeated its prompt")
    if ending == "length":
        # The last line may stop in the middle of an id or before a "not".
        text = text.rpartition("\n")[0].strip() if call.cut_short_is_usable else ""
        if not text:
            raise Unusable("the reply was cut short")
    if not text:
        raise Unusable("the reply is empty")
    return text
