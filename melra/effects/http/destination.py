from typing import NamedTuple
from urllib.parse import urlsplit

from melra.urls import plain_host


class Destination(NamedTuple):
    """Where a connection goes."""

    host: str
    port: int

    @classmethod
    def of(cls, url: str) -> "Destination":
        parts = urlsplit(url)
        usual_port = 443 if parts.scheme == "https" else 80
        return cls(plain_host(parts.hostname or ""), parts.port or usual_port)

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"
