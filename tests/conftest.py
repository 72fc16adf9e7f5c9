import os
import uuid

import pytest

from agent_context import Client
from tests.support.servers import MinioServer, RedisServer
from tests.support.services import Service, Stack

# A developer's own settings must not reach the servers and clients under test.
for name in [name for name in os.environ if name.startswith("AGENT_CONTEXT_")]:
    del os.environ[name]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def minio_server(tmp_path_factory):
    with MinioServer(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """`agent-context serve` on the embedded stores, shared by all tests. Start your own `Service` to break one."""
    with Service("serve", tmp_path_factory.mktemp("serve")) as service:
        yield service


@pytest.fixture(scope="session")
def stack(tmp_path_factory, redis_server, minio_server):
    """Two replicas and a processor on Redis and S3, shared by all tests."""
    with Stack(tmp_path_factory.mktemp("stack"), redis_server.url, minio_server) as services:
        yield services


@pytest.fixture
def client(server):
    with Client(server.address) as connected:
        yield connected


@pytest.fixture
def session_id():
    return uuid.uuid4().hex
