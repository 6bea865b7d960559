"""The handlers around a bare `agent.run`."""

from pydantic import BaseModel

import sayso as ai
from sayso.protocols import openai, vercel
from sayso.testing import ScriptedModel, call


async def events_of(agent, model, messages, **options):
    async with agent.run(model, messages, defer=True, **options) as stream:
        return [event async for event in stream], stream


async def test_a_stand_in_output_is_taken_back_when_the_client_has_no_more_to_do():
    @ai.tool(require_approval=True, reentrant=True)
    async def remind(ctx: ai.ToolContext) -> None:
        await ctx.sleep(60)

    agent = ai.Agent(tools=[ai.Agent(tools=[remind]).as_tool("clerk", "Reminds.")])
    model = ScriptedModel([call("clerk", task="Remind me"), call("remind")])
    told, paused = await events_of(agent, model, [ai.user_message("Hi")])
    assert vercel.WAITING in vercel.VercelProtocolHandler().encode(told).decode()

    answers = {paused.pending[0].hook_id: {"granted": True}}
    told, _ = await events_of(agent, model, paused.messages, answers=answers)
    wires = [wire for event in told[:-1] for wire in vercel.VercelProtocolHandler().wires(event)]
    shown_anew = [wire["toolName"] for wire in wires if wire["type"] == "tool-input-available"]
    assert shown_anew == ["clerk", "remind"]


async def test_a_corrected_answer_is_left_out_of_a_completion_and_marked_in_a_stream():
    class Total(BaseModel):
        total: int

    model = ScriptedModel(["Forty.", '{"total": 40}'])
    told, _ = await events_of(ai.Agent(output=Total), model, [ai.user_message("Hi")])
    whole = openai.OpenAIProtocolHandler().completion(told)
    assert whole["choices"][0]["message"]["content"] == '{"total": 40}'
    assert b"[This answer didn't fit" in openai.OpenAIProtocolHandler().encode(told)
