"""Checking an approver's edit against the tool and its rule, before it becomes a vote."""

from sayso.conversation.submissions import Decision
from sayso.data import plain
from sayso.errors import InvalidInputError, ToolError
from sayso.ids import now
from sayso.messages import ApprovalWait
from sayso.principal import Principal
from sayso.threads.access import find_wait, may_edit, may_vote
from sayso.threads.config import Config
from sayso.threads.plans.voting import is_edit
from sayso.threads.state import Thread


async def checked(
    config: Config, thread: Thread, person: Principal, decision: Decision
) -> Decision:
    """With the arguments as they will be passed, and the rule's details for those.

    Whoever may not edit is refused later, by the vote's plan.
    """
    wait = find_wait(thread, person, decision.approval_id)
    if not (is_edit(thread, wait, decision) and may_edit(thread, person, wait)):
        return decision
    assert isinstance(wait, ApprovalWait) and decision.input is not None
    tool = await config.tool_for(thread, wait)
    arguments = tool.edit(thread.history.call(wait.tool_call_id or "").part.args, decision.input)
    if not may_vote(thread, person, wait) or wait.has_expired(now()):
        return decision._replace(input=arguments.shown)
    try:
        rule = await config.rule_for(thread, wait, arguments)
        if rule and rule.is_stricter_than(wait):
            who = f" with the role {rule.role!r}" if rule.role else ""
            raise ToolError(
                f"these arguments need {rule.count} approval(s){who}. Deny, and ask anew."
            )
    except ToolError as error:
        raise InvalidInputError("This edit is refused", {"": error.message}) from None
    return decision._replace(input=arguments.shown, details=plain((rule and rule.details) or {}))
