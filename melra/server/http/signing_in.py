"""How a browser gets the console.

A browser sends a cookie to every port of a host, an OAuth app's callback included. So the cookie
opens only the console's files, and the page keeps the key that reads the API.
"""

from urllib.parse import parse_qs

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from melra.server.http import pages
from melra.server.http.site import Site, is_same


def console_route(site: Site) -> Route:
    async def console(request: Request) -> Response:
        response = pages.console(is_for_operator=False)
        if "token" in request.query_params:
            # Lax, so that a link on another site leads to the page, and not to the form.
            response.set_cookie(site.cookie_name, site.files_key, httponly=True, samesite="lax")
        return response

    return Route("/", console)


def is_signing_in(request: Request) -> bool:
    is_a_form = request.headers.get("content-type") == "application/x-www-form-urlencoded"
    return is_a_form and (request.method, request.scope["path"]) == ("POST", "/")


def sign_in_route(site: Site) -> Route:
    """The token is posted, which keeps it out of the browser's history.

    The form posts to the address that it is shown at. A browser keeps that address's fragment
    through the redirect, and so arrives at the page that was asked for.
    """

    async def sign_in(request: Request) -> Response:
        given = parse_qs((await request.body()).decode(errors="replace")).get("token", [""])[0]
        # The printed link, or the key in it, opens as much as the form does.
        key = given.strip().rpartition("token=")[2].partition("#")[0]
        if site.is_token(given.strip()) or is_same(key, site.console_key):
            return RedirectResponse(site.console_path, 303)
        return pages.sign_in(was_wrong=True)

    return Route("/", sign_in, methods=["POST"])
