import pytest

import sayso as ai
from tests.support.trees import follow_tree, sub_agents, waiting_tools


@pytest.fixture
def desk(desk, monkeypatch):
    """The desk, with jobs, sleeps, questions and sub-agents."""

    async def answer(request):
        await desk.reach("inner model" if request.messages[0].parent_call_id else "model")
        return desk.model_errors.pop(0) if desk.model_errors else follow_tree(request)

    monkeypatch.setenv("SAYSO_PUBLIC_URL", "http://localhost/")
    desk.model, desk.effects, desk.tokens = ai.testing.ScriptedModel(answer), [], []
    more = [*waiting_tools(desk.effects, desk.tokens), *sub_agents(desk.tools.values)]
    desk.tools.update({tool.name: tool for tool in more})
    return desk
