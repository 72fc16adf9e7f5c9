"""The seam between the I/O-free core and the two transports.

An operation is a generator. It yields the calls that it needs, and is sent each response, or thrown the ContextError.
"""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from google.protobuf.message import Message

from agent_context._content import Chunks
from agent_context.v1 import assembly_pb2, results_pb2

T = TypeVar("T")


@dataclass(slots=True)
class Unary:
    method: str
    request: Message


@dataclass(slots=True)
class Upload:
    header: results_pb2.ResultHeader
    chunks: Chunks
    to_processor: bool

    def requests(self) -> Iterator[results_pb2.ProcessToolResultRequest]:
        yield results_pb2.ProcessToolResultRequest(header=self.header)
        for chunk in self.chunks():
            yield results_pb2.ProcessToolResultRequest(chunk=chunk)


@dataclass(slots=True)
class Download:
    request: assembly_pb2.GetOriginalRequest
    write: Callable[[bytes], object]
    written: int = 0

    def receive(self, chunk: bytes, offset: int) -> int:
        """Returns the next offset. A retry starts from the top, so what was already written is skipped."""
        end = offset + len(chunk)
        if end > self.written:
            self.write(chunk[self.written - offset :])
            self.written = end
        return end


Call = Unary | Upload | Download
Operation = Generator[Call, Any, T]
