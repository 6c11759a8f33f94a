"""A database's URL. It may hold a password, so no message ever quotes it."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from melra.errors import ConfigurationError

DEFAULT_SCHEMA = "melra"
_FORM = "postgresql://USER:PASSWORD@HOST:5432/DATABASE"
# SQLAlchemy names its driver after a plus, and people have such a URL at hand.
_SCHEME = re.compile(r"postgres(ql)?(\+\w+)?")
_SCHEMA = re.compile(r"(?!pg_)[a-z_][a-z0-9_]{0,62}")
_SHOWN_PARAMETERS = ("host", "hostaddr", "port", "dbname", "service")


@dataclass(frozen=True)
class Address:
    conninfo: str = field(repr=False)  # the URL as libpq takes it
    schema: str
    shown: str  # enough to tell which store it is, and no secret

    def __str__(self) -> str:
        return self.shown

    @classmethod
    def parse(cls, url: str) -> "Address":
        scheme, slashes, rest = url.strip().partition("://")
        if not (_SCHEME.fullmatch(scheme) and slashes and rest.isprintable()):
            raise invalid_url()
        login, at, rest = rest.rpartition("@")
        if any(mark in login for mark in "@/?"):
            # libpq would take part of the password for a host, and name it in its errors.
            raise invalid_url("in a user or a password, write @ as %40, / as %2F and ? as %3F")
        place, _, query = rest.partition("?")
        parameters = [each.partition("=")[::2] for each in query.split("&") if each]
        schema = unquote(dict(parameters).get("schema", DEFAULT_SCHEMA))
        if not _SCHEMA.fullmatch(schema):
            raise invalid_url("its schema must be up to 63 of a-z, 0-9 and _, not a digit first")
        passed_on = [each for each in parameters if each[0] != "schema"]
        shown = [each for each in parameters if each[0] in _SHOWN_PARAMETERS]
        shown += [("schema", schema)] * (schema != DEFAULT_SCHEMA)
        conninfo = f"postgresql://{login}{at}{place}{_query(passed_on)}"
        return cls(conninfo, schema, f"postgresql://{place}{_query(shown)}")


def invalid_url(why: str = f"write it as {_FORM}") -> ConfigurationError:
    return ConfigurationError("database_url_invalid", f"the database's URL cannot be used: {why}")


def _query(parameters: list[tuple[str, str]]) -> str:
    return "?" + "&".join(map("=".join, parameters)) if parameters else ""
