"""What to put before a command, so that it finds this store from any shell."""

from shlex import quote
from urllib.parse import unquote

from melra.engine.settings import Settings, absolute
from melra.shown import Json

_SECRET_PARAMETERS = (
    "password",
    "sslpassword",
    "oauth_client_secret",
    "scram_client_key",
    "scram_server_key",
)


def shell_view(settings: Settings, workspace: str | None) -> Json:
    """No secret is among the `variables`. `wants` names those that the shell must have itself."""
    url, has_password = _without_password(settings)
    # An empty one stands for the default, whatever the shell has.
    variables = {"MELRA_HOME": str(settings.home), "MELRA_DATABASE_URL": url}
    if settings.policy:  # Otherwise the shell's stands, which may be the stricter.
        variables["MELRA_POLICY"] = str(absolute(settings.policy))
    if workspace := workspace or (str(absolute(settings.workspace)) if settings.workspace else ""):
        variables["MELRA_WORKSPACE"] = workspace
    return {
        "variables": " ".join(
            f"{name}={value and quote(value)}" for name, value in variables.items()
        ),
        "wants": ["PGPASSWORD"] * has_password + ["MELRA_PAYLOAD_KEY"] * bool(settings.payload_key),
    }


def _without_password(settings: Settings) -> tuple[str, bool]:
    if (address := settings.database) is None:
        return "", False
    login, at, rest = address.conninfo.removeprefix("postgresql://").rpartition("@")
    (user, colon, _), (place, _, query) = login.partition(":"), rest.partition("?")
    given = [each for each in query.split("&") if each]
    kept = [each for each in given if unquote(each.partition("=")[0]) not in _SECRET_PARAMETERS]
    query = "&".join([*kept, f"schema={address.schema}"])
    return f"postgresql://{user}{at}{place}?{query}", bool(colon) or kept != given
