from assembly_service.formats.base import Envelope
from assembly_service.formats.content import parts_of, text_of
from assembly_service.meter.base import Meter
from context_common.exact_json import Json, dumps


class ChatMeter(Meter):
    def message(self, message: Json) -> int:
        calls = [call.get("function", {}) for call in parts_of(message.get("tool_calls"))]
        texts = [
            text_of(message.get("content")),
            *(call.get(key, "") for call in calls for key in ("name", "arguments")),
        ]
        return 4 + 4 * len(calls) + self._tokenizer.count(texts)

    def envelope(self, envelope: Envelope) -> tuple[int, int]:
        tools = envelope.fields.get("tools")
        return 3 + sum(map(self.message, envelope.lead)), self.text(dumps(tools)) if tools else 0


class ResponsesMeter(Meter):
    def message(self, message: Json) -> int:
        return self.text(dumps(message))

    def envelope(self, envelope: Envelope) -> tuple[int, int]:
        rest = {**envelope.fields, "tools": envelope.lead}
        return self.text(dumps(rest)), self.text(dumps(envelope.fields.get("tools")))
