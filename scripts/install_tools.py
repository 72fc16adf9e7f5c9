"""Gets the programs that tests use, unless they are on PATH, and links them into .tools/bin.

Starts no system service and asks for no password. What cannot be installed is named, and its tests are skipped.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

TOOLS = Path(__file__).resolve().parent.parent / ".tools"

CONDA_PACKAGES = {
    "redis-server": "redis-server",
    "minio": "minio-server",
    "buf": "buf",
    "grpcurl": "grpcurl",
    "jq": "jq",
    "kustomize": "kustomize",
    "docker-compose": "docker-compose",
}
# Installing these would register a service, and they need no other package, so they are only unpacked.
APT_UNPACKED = ("prometheus", "promtool")
# Debian's redis-server is a service and a link to this one program, which acts by the name it is called.
APT_INSTALLED = {"redis-server": ("redis-tools", "redis-check-rdb"), "chromium": ("chromium", "chromium")}

# While this file exists and exits with 101, no package starts a service.
_WITHOUT_SERVICES = """
policy=/usr/sbin/policy-rc.d
if [ ! -e $policy ]; then
    trap 'rm -f $policy' EXIT
    trap 'exit 1' HUP INT TERM
    printf '#!/bin/sh\\nexit 101\\n' > $policy && chmod +x $policy
fi
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$1"
"""


def missing(programs: Iterable[str]) -> list[str]:
    return [name for name in programs if not shutil.which(name) and not shutil.which(name, path=TOOLS / "bin")]


def run(*command: str | Path, cwd: str | None = None) -> bool:
    done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        print(*(f"  {line}" for line in (done.stderr or done.stdout).splitlines()[-5:]), sep="\n", file=sys.stderr)
    return done.returncode == 0


def link(program: str, target: Path) -> None:
    if target.exists():
        path = TOOLS / "bin" / program
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(target)


def from_conda() -> None:
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    programs = missing(CONDA_PACKAGES)
    if not conda or not programs:
        return
    print(f"Installing {', '.join(programs)} into .tools with {Path(conda).name}", flush=True)
    prefix = TOOLS / "conda"

    def install(*names: str) -> bool:
        verb = "install" if (prefix / "conda-meta").exists() else "create"
        packages = [CONDA_PACKAGES[name] for name in names]
        return run(conda, verb, "--yes", "--quiet", "-p", prefix, "--override-channels", "-c", "conda-forge", *packages)

    if not install(*programs) and len(programs) > 1:
        for program in programs:  # one that this platform lacks should not cost the others
            install(program)
    for program in programs:
        link(program, prefix / "bin" / program)


def from_apt() -> None:
    if not shutil.which("apt-get") or not missing([*APT_UNPACKED, *APT_INSTALLED]):
        return
    as_root = [] if os.geteuid() == 0 else ["sudo", "-n"]
    privileged = not as_root or (shutil.which("sudo") and run(*as_root, "true"))
    if privileged:
        run(*as_root, "apt-get", "update", "-qq")
    for program in APT_UNPACKED:
        if missing([program]):  # some releases have both in the first package
            unpack(program)
    for program in missing(APT_INSTALLED) if privileged else []:
        package, installed = APT_INSTALLED[program]
        print(f"Installing {package} with apt", flush=True)
        if run(*as_root, "sh", "-c", _WITHOUT_SERVICES, "sh", package):
            link(program, Path("/usr/bin", installed))


def unpack(package: str) -> None:
    print(f"Unpacking {package} from apt into .tools", flush=True)
    TOOLS.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as downloads:
        run("apt-get", "download", "-qq", package, cwd=downloads)
        for archive in Path(downloads).glob("*.deb"):
            run("dpkg-deb", "--extract", archive, TOOLS / "apt")
    for program in missing(APT_UNPACKED):
        link(program, TOOLS / "apt" / "usr" / "bin" / program)


def main() -> None:
    from_conda()
    from_apt()
    if lacking := missing({*CONDA_PACKAGES, *APT_UNPACKED, *APT_INSTALLED}):
        print(f"Could not install {', '.join(sorted(lacking))}. The tests that need them will be skipped.")
        if set(lacking) & CONDA_PACKAGES.keys():
            print("Put them on PATH, or install micromamba or conda and run `make tools`.")


if __name__ == "__main__":
    main()
