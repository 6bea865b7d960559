"""For generated signatures, the tool gets what the approver saw or wrote, in another process.

Set SIGNATURES_SEED and SIGNATURES for other and more signatures.
"""

import json
import random

from sayso.data import same
from tests.support.chat import Chat, client
from tests.support.server import Server
from tests.tools.generated import SEED, TOOLS


async def test_the_tool_gets_what_the_approver_saw_or_wrote(tmp_path):
    rng, asked, edits = random.Random(SEED), [], 0
    env = {"SAYSO_STORE": f"sqlite:///{tmp_path}/db", "SAYSO_TURNS_PER_MINUTE": "100000"}
    with Server("tests.tools.generated:app", env) as server:
        async with client(server.url, "ann") as ann:
            for tool, kind in TOOLS:
                calls = [kind.sample(rng) for _ in range(3)]
                chat = await Chat(ann).say(json.dumps([tool.name, *calls]))
                assert len(chat.approval_ids) == 3, (tool.name, chat.calls)
                asked.append(chat.approval_ids)

        server.kill()
        server.start()

        async with client(server.url, "omar:ops") as omar:
            for (tool, kind), ids in zip(TOOLS, asked, strict=True):
                paths = [f"/api/approvals/{id}" for id in ids]
                seen = [(await omar.get(path)).json()["input"] for path in paths]
                assert seen[0].keys() == tool.spec.schema["properties"].keys()
                # One as it is, one sent back unchanged, and one with a value of another call's.
                key = rng.choice(list(seen[0]))
                inputs = [None, seen[1], {**seen[2], key: seen[0][key]}]
                for path, shown, edit in zip(paths, seen, inputs, strict=True):
                    answer = await omar.post(path, json={"granted": True, "input": edit})
                    if answer.is_client_error and edit is inputs[2] and kind.converts:
                        answer, edit = await omar.post(path, json={"granted": True}), None
                    assert answer.status_code == 200, (tool.name, answer.text)
                    assert same(answer.json()["output"], edit or shown), (tool.name, answer.text)
                    edits += not same(edit or shown, shown)
    assert edits > len(TOOLS) / 4
