from assembly_service.meter.openai import ResponsesMeter


class AnthropicMeter(ResponsesMeter):
    pass
