"""Ways to run one call of a tool."""

import json

import sayso as ai
from sayso.testing import ScriptedModel, call


def model_for(tool, args):
    return ScriptedModel(lambda r: "Done." if len(r.messages) > 1 else call(tool.name, **args))


async def run(tool, messages, args, **options):
    saved = json.loads(json.dumps([each.model_dump(mode="json") for each in messages]))
    messages = [ai.messages.Message.model_validate(each) for each in saved]
    async with ai.Agent([tool]).run(model_for(tool, args), messages, defer=True, **options) as ran:
        async for _ in ran:
            pass
    return ran


async def started(tool, /, **args):
    return await run(tool, [ai.user_message("Go")], args, principal=ai.Principal("ann"))


async def result_of(tool, /, **args):
    """Of a call that nobody is asked about."""
    ran = await started(tool, **args)
    assert not ran.pending
    return ran.messages[1].calls[0].result


async def output_of(tool, /, **args):
    result = await result_of(tool, **args)
    assert result.status == "ok", result.output
    return result.output


async def approved(tool, /, edit=None, **args):
    """What the approver saw, and the result. `edit` makes their edit from what they saw."""
    first = await started(tool, **args)
    assert first.pending, first.messages[1].calls[0].result
    (wait,) = first.pending
    ai.resolve_hook(wait, ai.tools.ToolApproval(granted=True, input=edit and edit(wait.input)))
    ran = await run(tool, first.messages, args, principal=ai.Principal("ann"))
    return wait.input, ran.messages[1].calls[0].result
