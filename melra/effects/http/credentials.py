"""The credential broker. A value is read at the last moment, and leaves only in its header."""

import base64
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, quote_plus, urlsplit

from melra.errors import MelraError
from melra.policy.destinations import plain_host
from melra.policy.model import Credential, Policy
from melra.policy.patterns import matches

_MAX_VALUE_BYTES = 16_384


@dataclass(frozen=True)
class Broker:
    policy: Policy
    folder: Path  # the policy's

    def files(self) -> Iterator[Path]:
        sources = (each.source for each in self._credentials.values())
        return (self._path(source.file) for source in sources if source.file)

    def headers_for(self, capability: str, target: str) -> dict[str, tuple[str, str]]:
        """A header and its value for each credential that goes with the request, by its name."""
        chosen: dict[str, tuple[str, str]] = {}
        for name, credential in self._credentials.items():
            header, scheme = credential.inject.header, credential.inject.scheme
            is_taken = any(header.lower() == taken.lower() for taken, _ in chosen.values())
            if _covers(credential, capability, target) and not is_taken:
                chosen[name] = header, " ".join(filter(None, (scheme, self._value(name))))
        return chosen

    def spellings(self) -> list[bytes]:
        """Every value, in each form that a server is likely to echo it in. Longest first."""
        forms: set[str] = set()
        for name in self._credentials:
            with suppress(MelraError):
                value = self._value(name)
                escaped = json.dumps(value)[1:-1]
                forms |= {value, escaped, escaped.replace("/", "\\/"), quote_plus(value)}
                forms |= {
                    quote(value),
                    quote(value, safe=""),
                    base64.b64encode(value.encode()).decode(),
                }
        return sorted((form.encode() for form in forms), key=len, reverse=True)

    @property
    def _credentials(self) -> dict[str, Credential]:
        return self.policy.credentials or {}

    def _path(self, file: str) -> Path:
        return self.folder / os.path.expanduser(file)

    def _value(self, name: str) -> str:
        source = self._credentials[name].source
        if source.file is None:
            value, remedy = os.environ.get(source.env or "", ""), f"set {source.env}"
        else:
            value, remedy = "", f"put it in {self._path(source.file)}"
            with suppress(OSError, UnicodeError), self._path(source.file).open("rb") as file:
                value = file.read(_MAX_VALUE_BYTES + 1).decode("utf-8-sig")
        if not (value := value.strip()):
            raise MelraError("credential_missing", f"the credential {name} has no value; {remedy}")
        if not (value.isprintable() and value.isascii()) or len(value) > _MAX_VALUE_BYTES:
            message = f"the credential {name} must be one line of ASCII, of at most 16 KiB"
            raise MelraError("credential_invalid", message)
        return value


def _covers(credential: Credential, capability: str, target: str) -> bool:
    url = urlsplit(target)
    host = plain_host(url.hostname or "")
    names = (host, f"{host}:{url.port or (443 if url.scheme == 'https' else 80)}")
    is_host = any(matches(plain_host(each), name) for each in credential.hosts for name in names)
    uses = (f"{capability}:{target}", capability)
    return is_host and any(matches(credential.capability, use) for use in uses)
