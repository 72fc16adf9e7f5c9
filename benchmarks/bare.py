"""The floor: a grpc.aio echo that makes one EVALSHA, and does nothing else."""

import asyncio
import socket
import sys
from contextlib import suppress
from pathlib import Path

import grpc
from redis.asyncio import Redis

from tests.support.servers import HOST, Server

METHOD = "/bare.Bare/Echo"


class BareServer(Server):
    def __init__(self, directory: Path, redis_url: str) -> None:
        super().__init__(directory)
        self.address, self._redis_url = f"{HOST}:{self.port}", redis_url
        self._environment = {"PYTHONPATH": str(Path(__file__).resolve().parent.parent)}

    def command(self) -> list[str]:
        return [sys.executable, "-m", "benchmarks.bare", self.address, self._redis_url]

    def ready(self) -> bool:
        with suppress(OSError), socket.create_connection((HOST, self.port)):
            return True
        return False


async def serve(address: str, redis_url: str) -> None:
    # No socket timeout, which would cost a task for each command. Our own connection has none either.
    redis = Redis.from_url(redis_url, protocol=2, socket_timeout=None, max_connections=1_000)
    script = await redis.script_load("return redis.call('SET', KEYS[1], ARGV[1])")

    async def echo(payload: bytes, _: object) -> bytes:
        await redis.evalsha(script, 1, "bare", payload)
        return payload

    server = grpc.aio.server()
    methods = {"Echo": grpc.unary_unary_rpc_method_handler(echo)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("bare.Bare", methods)])
    server.add_insecure_port(address)
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
