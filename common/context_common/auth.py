"""API keys, and the tenants that they stand for."""

import hashlib
from collections.abc import Mapping

from context_common.errors import Reason, Refusal
from context_common.owner import DEFAULT_TENANT


class Keyring:
    """With no keys at all, every caller is the default tenant."""

    def __init__(self, tenant_by_key: Mapping[str, str]) -> None:
        # Looked up by digest, so that the time a lookup takes says nothing about any key.
        self._tenants = {_digest(key): tenant for key, tenant in tenant_by_key.items()}

    def tenant(self, authorization: str) -> str:
        if not self._tenants:
            return DEFAULT_TENANT
        scheme, _, key = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise Refusal(Reason.UNAUTHENTICATED, 'this server needs an API key: send "authorization: Bearer KEY"')
        if (tenant := self._tenants.get(_digest(key.strip()))) is None:
            raise Refusal(Reason.UNAUTHENTICATED, "this server does not know the API key")
        return tenant


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()
