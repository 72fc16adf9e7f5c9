"""Writes the Python stubs for proto/ under the folder given, or under the project's root."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def generate(target: Path) -> None:
    sources = sorted(str(path) for path in (ROOT / "proto").rglob("*.proto"))
    outputs = [f"--{kind}_out={target}" for kind in ("python", "grpc_python")]
    outputs += [f"--{kind}_out=quiet:{target}" for kind in ("mypy", "mypy_grpc")]
    # protoc finds the mypy plugins on PATH.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    command = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'proto'}", *outputs, *sources]
    subprocess.run(command, check=True, env={**os.environ, "PATH": path})
    for source in map(Path, sources):
        if "\nservice " not in source.read_text(encoding="utf-8"):
            for empty in (target / "agent_context" / "v1").glob(f"{source.stem}_pb2_grpc.py*"):
                empty.unlink()


if __name__ == "__main__":
    generate(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT)
