"""A policy file or directory, followed as it changes."""

import time
from pathlib import Path

import structlog

from context_common.policy.document import Document
from context_common.policy.loading import PolicyError, parse_document
from context_common.policy.resolution import Policy

# Half a file can be valid YAML, and an editor may remove a file before it writes it. So a change has to hold still.
_SETTLE_SECONDS = 0.2

_log = structlog.get_logger()

_Snapshot = dict[str, bytes | str]
"""Each file's content, or why it could not be read."""


class PolicySource:
    """One thread calls `reload`. Any may read `current` and `errors`, which are replaced whole."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._seen: _Snapshot = {}
        self.current = Policy()
        self.errors: dict[str, str] = {}
        """What is wrong with each file that is bad now."""
        self._apply(self._read())
        if self.errors:
            raise PolicyError("\n".join(self.errors.values()))

    def reload(self) -> bool:
        """Whether the policy changed. Blocks for a moment if a file has."""
        snapshot = self._read()
        if snapshot == self._seen:
            return False
        time.sleep(_SETTLE_SECONDS)
        if self._read() != snapshot:
            return False
        version, known = self.current.version, self.errors
        self._apply(snapshot)
        for file, error in self.errors.items():
            if known.get(file) != error:
                _log.error("policy_file_rejected", file=file, error=error, version=self.current.version)
        return self.current.version != version

    def _read(self) -> _Snapshot:
        """Content is compared, not times: files are small, and a swapped link or a copy can keep its timestamp."""
        if self._path is None:
            return {}
        try:
            files = sorted(filter(_is_policy, self._path.iterdir()))
        except OSError:
            files = [self._path]
        return {str(file): _content(file) for file in files}

    def _apply(self, snapshot: _Snapshot) -> None:
        last_good = self.current.documents
        # When the path itself cannot be read, the files under it are out of reach, not removed.
        unreachable = isinstance(snapshot.get(str(self._path)), str)
        documents = dict(last_good) if unreachable else {file: last_good[file] for file in snapshot.keys() & last_good}
        errors: dict[str, str] = {}
        for file, content in snapshot.items():
            if file in documents and file not in self.errors and content == self._seen.get(file):
                continue
            try:
                documents[file] = _parse(file, content)
            except PolicyError as error:
                errors[file] = str(error)
        self._seen, self.errors, self.current = snapshot, errors, Policy(documents)


def _is_policy(file: Path) -> bool:
    """Leaves out editors' scratch files and the `..data` entries of a Kubernetes volume."""
    return file.suffix.lower() in (".yaml", ".yml") and not file.name.startswith((".", "#", "~"))


def _content(file: Path) -> bytes | str:
    try:
        return file.read_bytes()
    except OSError as error:
        return f"cannot be read: {error.strerror}"


def _parse(file: str, content: bytes | str) -> Document:
    if isinstance(content, str):
        raise PolicyError(f"{file}: {content}")
    return parse_document(content, file)
