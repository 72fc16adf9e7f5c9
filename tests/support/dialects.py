"""Writes the same conversation in each provider's format. Every builder returns a list of messages."""

import json

from tests.support import validators


class Chat:
    format, model, key = "openai_chat", "gpt-4o", "messages"

    def settings(self, **more):
        return {"model": self.model, "format": self.format, "tools": [self.tool("lookup")], **more}

    def tool(self, name):
        return {"type": "function", "function": {"name": name, "parameters": {"type": "object", "properties": {}}}}

    def user(self, text):
        return [{"role": "user", "content": text}]

    def reply(self, text="", calls=(), thinking=None):
        """`calls` are (id, tool, arguments). `thinking` is the request that the reply thinks about."""
        made = [{"id": i, "type": "function", "function": {"name": t, "arguments": json.dumps(a)}} for i, t, a in calls]
        message = {"role": "assistant", "content": text or (None if made else "")}
        return [message | ({"tool_calls": made} if made else {}) | ({"reasoning_content": "hm"} if thinking else {})]

    def call(self, *ids, tool="lookup", **arguments):
        return self.reply(calls=[(call_id, tool, arguments) for call_id in ids])

    def result(self, call_id, text):
        return [{"role": "tool", "tool_call_id": call_id, "content": text}]

    def usage(self, total, cached=0, output=10):
        return {"prompt_tokens": total, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": cached}}

    def checked(self, turn):
        """The turn's messages, once a strict provider has accepted its request."""
        validators.validate(self.format, turn.request)
        return turn.request[self.key]

    def shown(self, turn):
        """All the text in the turn's messages."""
        return "\n".join(_strings(self.checked(turn)))


class Responses(Chat):
    format, model, key = "openai_responses", "gpt-4o", "input"
    _serial = 0

    def tool(self, name):
        return {"type": "function", **super().tool(name)["function"]}

    def reply(self, text="", calls=(), thinking=None):
        self._serial += 1
        reasoning = {"type": "reasoning", "id": f"rs_{self._serial}", "summary": [], "encrypted_content": "x" * 60}
        made = [{"type": "function_call", "call_id": i, "name": t, "arguments": json.dumps(a)} for i, t, a in calls]
        said = [{"role": "assistant", "content": text}] if text or not made else []
        return [*([reasoning] if thinking else []), *said, *made]

    def result(self, call_id, text):
        return [{"type": "function_call_output", "call_id": call_id, "output": text}]

    def usage(self, total, cached=0, output=10):
        return {"input_tokens": total, "output_tokens": output, "input_tokens_details": {"cached_tokens": cached}}


class Anthropic(Chat):
    format, model, key = "anthropic_messages", "claude-sonnet-4-5", "messages"

    def tool(self, name):
        return {"name": name, "input_schema": {"type": "object", "properties": {}}}

    def reply(self, text="", calls=(), thinking=None):
        blocks = [{"type": "thinking", "thinking": "hm", "signature": validators.sign(thinking)}] if thinking else []
        blocks += [{"type": "text", "text": text}] if text or not calls else []
        blocks += [{"type": "tool_use", "id": i, "name": tool, "input": arguments} for i, tool, arguments in calls]
        return [{"role": "assistant", "content": blocks}]

    def result(self, call_id, text):
        return [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": text}]}]

    def usage(self, total, cached=0, output=10):
        return {"input_tokens": total - cached, "cache_read_input_tokens": cached, "output_tokens": output}


CHAT, RESPONSES, ANTHROPIC = DIALECTS = Chat(), Responses(), Anthropic()


def prose(lines, seed="note"):
    return "\n".join(f"{seed} {n}: the parcel passed another depot on its way north" for n in range(lines))


def extends(earlier, later, key):
    """Whether one request repeats another and adds to its end, cache marks aside."""
    earlier, later = validators.without_marks(earlier), validators.without_marks(later)
    return json.dumps(earlier) == json.dumps(later | {key: later[key][: len(earlier[key])]})


def _strings(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
    elif isinstance(value, str):
        yield value
