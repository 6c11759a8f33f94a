"""What the tests ask of an SDK. Each has a module here that answers it with its own client."""

import httpx

from tests.support.machine import MELRA
from tests.support.server import Tools


class NoAnswer(Exception):
    """The SDK failed a call, in place of giving the server's result."""


class Sdk(Tools):
    """`begin` gives a future of a call's result, and `abandon` cancels that call."""

    def result(self, tool, /, **arguments):
        return self.begin(tool, **arguments).result()


def stdio_parameters(machine):
    """Both SDKs take these. `machine.pid_of("server")` gives the server's id."""
    script = ["-c", 'echo $$ > server.pid; exec "$@"', "sh", *MELRA, "serve"]
    return {"command": "sh", "args": script, "env": machine.env, "cwd": str(machine.work)}


def consent(server, link):
    """Does as a person would with an app's link. Gives the address that they are sent back to."""
    with httpx.Client(trust_env=False) as browser:
        page = browser.get(link, follow_redirects=True).raise_for_status()
        form = {"request": page.url.params["request"], "token": server.token, "decision": "allow"}
        return httpx.URL(browser.post(page.url.join("/consent"), data=form).headers["Location"])
