"""The page's routes. It is put together when first asked for."""

from functools import cache
from typing import TYPE_CHECKING

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from sayso.errors import ConfigError
from sayso.web.page import Page

if TYPE_CHECKING:
    from sayso.web.page.document import Served


def page_routes(page: Page | None) -> list[Route]:
    if not isinstance(page, Page | None):
        raise ConfigError("`page` takes an ai.Page.")

    @cache
    def whole_page() -> "Served":
        from sayso.web.page import document

        return document.whole_page(page or Page())

    async def index(request: Request) -> Response:
        return whole_page().response(request)

    return [Route("/", index), Route("/static/{version}/{name:path}", _later_script)]


async def _later_script(request: Request) -> Response:
    from sayso.web.page import document

    script = document.later_script(**request.path_params)
    if script is None:
        raise HTTPException(404)
    return script.response(request)
