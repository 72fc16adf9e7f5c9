"""The gRPC contract is well formed, matches the code, and breaks no released client."""

import shutil
import subprocess
import sys
from pathlib import Path

from agent_context.v1.errors_pb2 import ErrorReason
from context_common.errors import Reason
from tests.support.servers import require

ROOT = Path(__file__).resolve().parent.parent
PROTO = ROOT / "proto"


def buf(*arguments):
    done = subprocess.run([require("buf"), *arguments], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def stubs(root):
    return {path.name: path.read_text(encoding="utf-8") for path in (root / "agent_context" / "v1").glob("*_pb2*")}


def test_the_committed_stubs_are_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts" / "generate_stubs.py", tmp_path], check=True)
    fresh, committed = stubs(tmp_path), stubs(ROOT)
    assert "assembly_pb2.py" in fresh
    assert [name for name in fresh | committed if fresh.get(name) != committed.get(name)] == [], "run `make stubs`"


def test_the_contract_passes_lint():
    assert buf("lint", PROTO) == (0, "")


def test_the_server_has_every_reason_in_the_contract():
    # The last two are given by the client, when no server answered.
    not_from_servers = {"UNSPECIFIED", "UNAVAILABLE", "DEADLINE_EXCEEDED"}
    documented = {value.name.removeprefix("ERROR_REASON_") for value in ErrorReason.DESCRIPTOR.values}
    assert {reason.name for reason in Reason} == documented - not_from_servers


def test_nothing_released_is_broken():
    assert buf("breaking", PROTO, "--against", PROTO / "baseline.binpb") == (0, "")


def test_the_baseline_would_catch_a_break(tmp_path):
    errors = shutil.copytree(PROTO, tmp_path / "proto") / "agent_context" / "v1" / "errors.proto"
    errors.write_text(errors.read_text(encoding="utf-8").replace("REASON_CANNOT_FIT =", "REASON_RENAMED ="), "utf-8")
    status, report = buf("breaking", tmp_path / "proto", "--against", PROTO / "baseline.binpb")
    assert status != 0
    assert "CANNOT_FIT" in report
