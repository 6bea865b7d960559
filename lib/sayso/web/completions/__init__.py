"""POST /v1/chat/completions. None of this is imported until that route is called."""

from starlette.requests import Request
from starlette.responses import Response

from sayso.data import MAX_HISTORY_VALUES
from sayso.errors import BadRequestError
from sayso.principal import Principal
from sayso.protocols.openai import parse_request
from sayso.threads import Threads
from sayso.web.bodies import read_object
from sayso.web.completions.contents import Contents
from sayso.web.completions.responses import respond
from sayso.web.completions.submitting import finish_later_reply, submit_answers, submit_prompt


async def complete(request: Request, threads: Threads, principal: Principal) -> Response:
    body = await read_object(request, MAX_HISTORY_VALUES)
    is_typed = threads.config.agent.output_schema is not None
    asked = parse_request(body, threads.config.context_fields, answers_in_json=is_typed)
    if asked.tools:
        _check_tools(asked.tools, await threads.client_tools(principal, asked.extra))
    if asked.answers:
        watch = await submit_answers(threads, principal, asked)
    else:
        is_retry = request.headers.get("x-stainless-retry-count", "0").strip() != "0"
        watch = await submit_prompt(threads, principal, asked, is_retry=is_retry)
    await finish_later_reply(threads, principal, watch, asked)
    return respond(Contents(watch, asked, is_typed=is_typed), threads.config.app)


def _check_tools(names: list[str], declared: set[str]) -> None:
    if unknown := [repr(name[:80]) for name in names if name not in declared]:
        raise BadRequestError(
            f"`tools` has {', '.join(unknown[:20])}, which this agent would never call. Leave it "
            "out, or declare it on the server with @ai.tool(client=True).",
            code="unsupported_parameter",
        )
