import functools
import threading

import pytest

import sayso as ai
from sayso.errors import ConfigError
from tests.support.tool_runs import approved, output_of, result_of

SCHEMA = {
    "type": "object",
    "properties": {"ids": {"type": "array", "items": {"type": "integer"}}, "n": {"type": "number"}},
    "required": ["ids"],
}


def made(run, schema=SCHEMA, **options):
    return ai.Tool.from_schema("cancel", "Cancels.", schema, run, **options)


async def async_run(arguments, ctx):
    return arguments, ctx.principal.id


@pytest.mark.parametrize(
    "run",
    [
        async_run,
        lambda arguments, c: (arguments, c.principal.id),
        lambda arguments, *, ctx=None: (arguments, ctx.principal.id),
        lambda *both: (both[0], both[1].principal.id),
        lambda arguments: (arguments, "ann"),
        lambda arguments, who="ann": (arguments, who),
        functools.partial(lambda who, arguments: (arguments, who), "ann"),
    ],
)
async def test_run_takes_the_arguments_and_may_take_ctx(run):
    assert await output_of(made(run), ids="[1]", n=None) == [{"ids": [1]}, "ann"]


async def test_a_plain_run_is_off_the_loop():
    assert await output_of(made(lambda _: threading.get_ident()), ids=[]) != threading.get_ident()


async def test_arguments_are_checked_shown_and_edited():
    tool = made(lambda arguments: arguments, require_approval=True)
    assert "ids.0" in (await result_of(tool, ids=["x"])).output
    seen, result = await approved(tool, lambda seen: {**seen, "on": False}, ids=[1], on=0)
    assert seen == {"ids": [1], "on": 0}
    assert result.output["on"] is False


@pytest.mark.parametrize(
    ("run", "schema", "why"),
    [
        (async_run, {"type": "array"}, "object"),
        (async_run, None, "object"),
        (async_run, {"properties": {"a": {"type": "text"}}}, "not valid"),
        (lambda: None, SCHEMA, "arguments, ctx"),
        (lambda a, b, c: None, SCHEMA, "arguments, ctx"),
        (None, SCHEMA, "callable"),
    ],
)
def test_a_mistake_is_refused_at_start_up(run, schema, why):
    with pytest.raises(ConfigError, match=f"'cancel'.*{why}"):
        made(run, schema)
