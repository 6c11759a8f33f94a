"""OAuth tokens: issuing, rotating, checking and ending them. A token is `client.session.secret`."""

import hmac
import secrets
from hashlib import sha256

from melra import clock
from melra.server.clients import Client, Clients, Session

ACCESS_SECONDS = 60 * 60
REFRESH_SECONDS = 30 * 24 * 60 * 60
_MAX_SESSIONS = 20
_SPENT_KEPT = 24  # a day of refreshes


class Tokens:
    """Each is good only for the workspace and the port that a person allowed."""

    def __init__(self, clients: Clients, workspace: str, port: int) -> None:
        self._clients, self._workspace, self._port = clients, workspace, port

    def client(self, client_id: str) -> Client | None:
        client = self._clients.current().get(client_id)
        return client if client and client.workspace == self._workspace else None

    def holder(self, access_token: str) -> Client | None:
        client_id, session_id = _parts(access_token)
        client = self.client(client_id) if session_id else None
        session = self._session(client, session_id)
        is_live = session and _matches(access_token, session.access)
        return client if session and is_live and clock.now() < session.access_ends else None

    def begin(self, client_id: str, code: str) -> tuple[str, str] | None:
        """An access token and a refresh token. None if it was revoked after the consent."""
        with self._clients.changing() as clients:
            if (client := clients.get(client_id)) is None or client.status != "approved":
                return None
            session = Session(_session_id(code), self._port, b"", 0, b"", 0)
            live = [each for each in client.sessions if clock.now() < each.refresh_ends]
            client.sessions = [*live, session][-_MAX_SESSIONS:]
            return _renew(client, session)

    def rotate(self, refresh_token: str) -> tuple[str, str] | None:
        """One that comes a second time may have been stolen, so it ends its session."""
        client_id, session_id = _parts(refresh_token)
        with self._clients.changing() as clients:
            client = clients.get(client_id)
            if client is None or (session := self._session(client, session_id)) is None:
                return None
            if _matches(refresh_token, session.refresh) and clock.now() < session.refresh_ends:
                return _renew(client, session)
            if any(_matches(refresh_token, each) for each in session.spent):
                client.sessions.remove(session)
            return None

    def knows_refresh(self, client_id: str, token: str) -> bool:
        session = self._session(self.client(client_id), _parts(token)[1])
        digests = (session.refresh, *session.spent) if session else ()
        return any(_matches(token, each) for each in digests)

    def end_session_of(self, token: str) -> None:
        self._end(*_parts(token))

    def end_session_from(self, client_id: str, code: str) -> None:
        self._end(client_id, _session_id(code))

    def _end(self, client_id: str, session_id: str) -> None:
        if self._session(self.client(client_id), session_id):
            with self._clients.changing() as clients:
                if client := clients.get(client_id):
                    client.sessions = [each for each in client.sessions if each.id != session_id]

    def _session(self, client: Client | None, session_id: str) -> Session | None:
        sessions = client.sessions if client else ()
        return next((s for s in sessions if (s.id, s.port) == (session_id, self._port)), None)


def _renew(client: Client, session: Session) -> tuple[str, str]:
    access, refresh = (f"{client.id}.{session.id}.{secrets.token_urlsafe(32)}" for _ in range(2))
    session.spent = (*session.spent, session.refresh)[-_SPENT_KEPT:]
    session.access, session.access_ends = _digest(access), clock.now() + ACCESS_SECONDS * 1000
    session.refresh, session.refresh_ends = _digest(refresh), clock.now() + REFRESH_SECONDS * 1000
    return access, refresh


def _parts(token: str) -> tuple[str, str]:
    parts = token.split(".")
    return (parts[0], parts[1]) if len(parts) == 3 else ("", "")


def _session_id(code: str) -> str:
    return _digest(code).hex()[:16]


def _digest(token: str) -> bytes:
    return sha256(token.encode(errors="replace")).digest()


def _matches(token: str, digest: bytes) -> bool:
    return hmac.compare_digest(_digest(token), digest)
