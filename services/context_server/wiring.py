"""Builds each service from its settings. Whatever is started here is stopped by the exit stack, last first."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

import grpc
import structlog
from prometheus_client import Gauge

from agent_context.v1.assembly_pb2_grpc import add_AssemblyServiceServicer_to_server
from agent_context.v1.inspection_pb2_grpc import add_InspectionServiceServicer_to_server
from agent_context.v1.processor_pb2_grpc import add_ToolProcessorServiceServicer_to_server
from assembly_service.inspection.servicer import InspectionServicer
from assembly_service.log.redis_store import RedisLogStore
from assembly_service.log.sqlite_store import SqliteLogStore
from assembly_service.log.store import LogStore
from assembly_service.meter import model_facts
from assembly_service.processors import Patience, Processors
from assembly_service.reading import Reader
from assembly_service.results import Results
from assembly_service.rolling import RollingSummaries
from assembly_service.servicer import AssemblyServicer
from assembly_service.sessions import Sessions
from assembly_service.turns import Turns
from context_common.archive import Archive
from context_common.auth import Keyring
from context_common.errors import Refusal
from context_common.gate import Gate
from context_common.objects import DirectoryStore, ObjectStore, S3Store
from context_common.policy import PolicySource
from context_common.telemetry import without_message
from context_server.flags import SetupError
from context_server.listener import Listener
from context_server.security import keyring
from context_server.settings import ServerSettings, SessionSettings, StorageSettings, WorkSettings
from tool_processor.processing import Processing
from tool_processor.servicer import ProcessorServicer
from tool_processor.summarizer import Summarizer
from tool_processor.workers import Workers

_SWEEP_SECONDS = 3600
_BAD_POLICY_FILES = Gauge(
    "agent_context_policy_errors", "Policy files that are bad, and run on their last good version."
)
_READY = Gauge("agent_context_ready", "1 while the assembly service can reach its session log.", ["service"])
_log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Shared:
    """What the services in one process have in common."""

    stack: AsyncExitStack
    keyring: Keyring
    policy: PolicySource
    archive: Archive

    def in_background(self, work: Coroutine[None, None, None]) -> None:
        self.stack.callback(asyncio.create_task(work).cancel)


def shared_parts(stack: AsyncExitStack, settings: ServerSettings) -> Shared:
    keys, policy = keyring(settings), PolicySource(settings.policy)
    objects: ObjectStore = s3_store(settings) if settings.s3_bucket else DirectoryStore(data_dir(settings) / "objects")
    stack.push_async_callback(objects.close)
    shared = Shared(stack, keys, policy, Archive(objects, settings.retention_days))

    async def reload_policy() -> None:
        if await asyncio.to_thread(policy.reload):
            _log.info("policy_reloaded", version=policy.current.version)
        _BAD_POLICY_FILES.set(len(policy.errors))

    if settings.policy:
        shared.in_background(_every(1, "reload_policy", reload_policy))
    shared.in_background(_every(_SWEEP_SECONDS, "sweep_objects", lambda: objects.sweep(settings.retention_days)))
    return shared


async def processor_service(shared: Shared, settings: WorkSettings) -> Listener:
    summarizer = None
    if settings.summarizer_url and settings.summarizer_model:
        summarizer = Summarizer(
            settings.summarizer_url,
            settings.summarizer_model,
            settings.summarizer_api_key,
            settings.summarizer_window,
            settings.summarizer_timeout,
            settings.summarizer_concurrency,
        )
        shared.stack.push_async_callback(summarizer.close)
    workers = Workers(settings.workers, settings.token_counter)
    shared.stack.callback(workers.close)
    await workers.warm_up()
    processing = Processing(shared.archive, shared.policy, workers, summarizer, settings.in_memory_bytes)
    shared.stack.push_async_callback(processing.finish, settings.drain_seconds)

    servicer = ProcessorServicer(Gate("processor", shared.keyring, settings), processing, summarizer)
    listener = Listener(settings, {"ToolProcessorService": (add_ToolProcessorServiceServicer_to_server, servicer)})
    shared.stack.push_async_callback(listener.drain)
    await listener.set_ready(True)
    return listener


async def assembly_service(
    shared: Shared, settings: SessionSettings, addresses: Sequence[str], credentials: grpc.ChannelCredentials | None
) -> Listener:
    store = _log_store(settings)
    shared.stack.push_async_callback(store.close)
    patience = Patience(settings.processor_timeout, settings.summarizer_timeout)
    processors = Processors(addresses, credentials, patience, shared.archive)
    shared.stack.push_async_callback(processors.close)
    await processors.discover()
    shared.in_background(processors.watch())
    model_facts("gpt-4o", None)  # loads the model data now, not during the first turn

    sessions = Sessions(store, settings.idle_seconds, settings.cache_bytes)
    reader = Reader(sessions, shared.archive, settings.in_memory_bytes)
    results = Results(processors, shared.archive, reader, shared.policy, settings)
    turns = Turns(sessions, results, shared.policy, settings, settings.most_age_seconds)
    gate = Gate("assembly", shared.keyring, settings)
    servicer = AssemblyServicer(gate, turns, reader, shared.archive, RollingSummaries(sessions, processors))
    inspection = InspectionServicer(gate, sessions, store, shared.archive)
    listener = Listener(
        settings,
        {
            "AssemblyService": (add_AssemblyServiceServicer_to_server, servicer),
            "InspectionService": (add_InspectionServiceServicer_to_server, inspection),
        },
    )
    shared.stack.push_async_callback(listener.drain)

    readiness = _Readiness(store, listener)
    await readiness.check()
    shared.in_background(_every(1, "check_readiness", readiness.check))
    shared.in_background(_every(_SWEEP_SECONDS, "sweep_sessions", store.sweep))
    return listener


class _Readiness:
    """Follows the session log alone, since turns are served without a processor."""

    def __init__(self, store: LogStore, listener: Listener) -> None:
        self._store = store
        self._listener = listener
        self._ready: bool | None = None

    async def check(self) -> None:
        try:
            await self._store.ping()
            if not self._ready and isinstance(self._store, RedisLogStore):
                for warning in await self._store.warnings():
                    _log.warning("redis_may_evict", detail=warning)
            ready = True
        except Refusal as refusal:
            if self._ready is not False:
                _log.error("session_log_unreachable", detail=refusal.message)
            ready = False
        if ready != self._ready:
            self._ready = ready
            _READY.labels("assembly").set(ready)
            await self._listener.set_ready(ready)


def s3_store(settings: StorageSettings) -> S3Store:
    if not settings.s3_bucket:
        raise SetupError("--s3-bucket is needed")
    try:
        return S3Store(
            settings.s3_bucket,
            endpoint_url=settings.s3_endpoint,
            region=settings.s3_region,
            prefix=settings.s3_prefix,
            encryption=settings.s3_encryption,
            kms_key_id=settings.s3_kms_key_id,
        )
    except ValueError as error:
        raise SetupError(f"the S3 settings are not usable: {error}") from None


def data_dir(settings: ServerSettings) -> Path:
    path = settings.data_dir.expanduser()
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"cannot use {path} as the data directory: {error.strerror}") from None
    return path


def _log_store(settings: SessionSettings) -> LogStore:
    if not settings.redis_url:
        return SqliteLogStore(data_dir(settings) / "sessions.sqlite3")
    try:
        return RedisLogStore(settings.redis_url)
    except ValueError as error:
        raise SetupError(f"--redis-url: {error}") from None


async def _every(seconds: float, name: str, chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await chore()
        except Refusal as refusal:
            _log.warning("chore_failed", chore=name, detail=refusal.message)
        except Exception as error:
            _log.error("chore_failed", chore=name, **without_message(error))
        await asyncio.sleep(seconds)
