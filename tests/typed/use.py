"""For type checkers, which must find nothing wrong here, and need each `ignore`."""

from collections.abc import AsyncGenerator, Generator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any, assert_type

from pydantic import BaseModel

import sayso as ai


@dataclass
class Deps:
    limit: int


class Verdict(BaseModel):
    is_fraud: bool


@asynccontextmanager
async def lifespan(app: ai.App) -> AsyncGenerator[Deps]:
    yield Deps(500)


@contextmanager
def around(ctx: ai.ToolContext[Deps]) -> Generator[None]:
    yield


def rule(arguments: dict[str, Any], ctx: ai.ToolContext[Deps]) -> bool | ai.Approval:
    return ai.Approval(role="finance") if arguments["amount"] > ctx.deps.limit else True


@ai.tool(require_approval=rule)
async def refund(amount: float, ctx: ai.ToolContext[Deps]) -> str:
    assert_type(ctx.deps, Deps)
    print(ctx.deps.limt)  # type: ignore
    return ctx.approval.approvers[0].id if ctx.approval else ""


async def on_notice(notice: ai.Notice) -> None:
    if approval := notice.approval:
        assert_type(approval, ai.ApprovalView)
        assert_type(approval["votes"][0]["granted"], bool | None)
        print(approval["stauts"])  # type: ignore
    elif notice.call and notice.grant and notice.turn:
        assert_type(notice.call["call_id"], str)
        assert_type(notice.grant["uses_left"], int)
        assert_type(notice.turn["text"], str)


agent = ai.Agent([refund], lambda ctx: str(ctx.deps), output=Verdict, around_tool=around)
app = ai.create_app(agent, lifespan=lifespan, on_notice=on_notice)


async def use(ann: ai.Principal) -> None:
    async with agent.run(ai.get_model("demo"), [ai.user_message("Hi")], deps=Deps(1)) as stream:
        assert_type(stream.output, Verdict | None)
        assert_type(stream.pending[0].hook_id, str)
    reply = assert_type(await app.threads.send(ann, "t", "Hi"), ai.Reply)
    decided = assert_type(await app.threads.decide(ann, reply.approvals[0]["id"]), ai.Decided)
    assert_type(decided.approval["role"], str | None)
    assert_type((await app.threads.admin.usage(ann)).items[0]["input_tokens"], int)
    assert_type(ai.__version__.split("."), list[str])
    ai.create_ap(agent)  # type: ignore
    ai.create_app(agent, lifespan=around)  # type: ignore


# What 0.1.0's docs show stays right.


def as_released(ctx: ai.ToolContext, notice: ai.Notice, plain: ai.Agent) -> object:
    asked = notice.data
    if notice.type != "approval.asked" or asked["status"] != "pending":
        return ctx.context.locale
    return ai.create_app(plain), ai.Agent(tools=[refund], instructions="Be kind.")
