"""The credential broker. A value is read at the last moment, and leaves only in its header."""

import codecs
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from melra.core.values import Fault
from melra.effects.http.destination import Destination
from melra.errors import MelraError
from melra.evidence.redaction import keep_secret
from melra.policy.model import Credential, Policy
from melra.policy.patterns import matches, matches_use
from melra.urls import plain_host

_MAX_VALUE_CHARS = 16_384
_MAX_FILE_BYTES = 4 * _MAX_VALUE_CHARS


class Injection(NamedTuple):
    credential: str
    header: str
    scheme: str | None
    value: str


class Broker(NamedTuple):
    policy: Policy
    folder: Path  # the policy's

    def files(self) -> Iterator[Path]:
        sources = (each.source for each in self._credentials.values())
        return (self._path(source.file) for source in sources if source.file)

    def injections(self, capability: str, target: str) -> list[Injection]:
        """The credentials that go with a request. The first that is listed gets a header."""
        chosen: dict[str, Injection] = {}
        for name, credential in self._credentials.items():
            header, scheme = credential.inject.header, credential.inject.scheme
            if header.lower() not in chosen and _covers(credential, capability, target):
                chosen[header.lower()] = Injection(name, header, scheme, self._value(name))
        return list(chosen.values())

    def obstacle(self, capability: str, target: str) -> Fault | None:
        try:
            self.injections(capability, target)
        except MelraError as error:
            return Fault.of(error)
        return None

    def values(self) -> Iterator[str]:
        for name in self._credentials:
            with suppress(MelraError):
                yield self._value(name)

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
            path = self._path(source.file)
            try:
                value, remedy = _read(path), f"put it in {path}"
            except OSError as error:
                value, remedy = "", f"put it in {path} ({error.strerror})"
        if not (value := value.strip()):
            raise MelraError("credential_missing", f"the credential {name} has no value; {remedy}")
        if not (value.isprintable() and value.isascii()) or len(value) > _MAX_VALUE_CHARS:
            message = f"the credential {name} must be one line of ASCII, of at most 16 KiB"
            raise MelraError("credential_invalid", message)
        keep_secret(value)
        return value


def _read(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(_MAX_FILE_BYTES)
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")


def _covers(credential: Credential, capability: str, target: str) -> bool:
    destination = Destination.of(target)
    names = (destination.host, str(destination))
    is_host = any(matches(plain_host(each), name) for each in credential.hosts for name in names)
    return is_host and matches_use(credential.capability, capability, target)
