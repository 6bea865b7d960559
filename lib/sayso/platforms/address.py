"""An app's public address, where its platform tells it. A request's headers are never believed."""

import os
import pkgutil
from functools import cache
from pathlib import Path

from starlette.routing import Mount

from sayso.errors import SaysoError, logger
from sayso.platforms.aws_client import AwsClient
from sayso.platforms.pyproject import read_pyproject
from sayso.settings import text

#: Under `sayso dev`, its origin and the app that it serves there.
_development: tuple[str, object] = ("", None)


def serve_in_development(origin: str, site: object) -> None:
    global _development
    _development = (origin, site)


def own_address(platform: str | None, app: object) -> str:
    """Where `app` is served, alone or mounted in a site. Empty if that isn't certain."""
    origin, site = _development
    try:
        if platform:
            origin, site = _on_vercel() if platform == "Vercel" else _on_lambda()
    except (SaysoError, ImportError, AttributeError, ValueError) as error:
        logger.warning("The app's own address could not be found: %s", error)
        return ""
    path = _path_to(app, site)
    return origin + path if origin and path is not None else ""


def _on_vercel() -> tuple[str, object]:
    """Only the production domain takes callbacks. Vercel puts the others behind its login."""
    domain = text("VERCEL_PROJECT_PRODUCTION_URL")
    if not domain or text("VERCEL_ENV") != "production":
        return "", None
    entrypoint = read_pyproject(Path.cwd()).get("tool", {}).get("vercel", {}).get("entrypoint")
    return f"https://{domain}", pkgutil.resolve_name(entrypoint or "api.index:app")


@cache
def _on_lambda() -> tuple[str, object]:
    """A stack can't put a function's URL in that function's settings, so Lambda is asked."""
    handler = pkgutil.resolve_name(os.environ.get("_HANDLER", "").replace("/", "."))
    name = text("AWS_LAMBDA_FUNCTION_NAME")
    url = AwsClient("lambda").call("GetFunctionUrlConfig", FunctionName=name)
    return url["FunctionUrl"].rstrip("/") if url["AuthType"] == "NONE" else "", handler


def _path_to(app: object, site: object) -> str | None:
    """The path of `app` in `site`. Middleware and handlers keep what they wrap as `.app`."""
    if site is app:
        return ""
    for route in getattr(site, "routes", ()):
        is_fixed = isinstance(route, Mount) and "{" not in route.path
        if is_fixed and (below := _path_to(app, route.app)) is not None:
            return str(route.path + below)
    inner = getattr(site, "app", None)
    return None if inner is None else _path_to(app, inner)
