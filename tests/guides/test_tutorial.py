"""docs/tutorial.md, up to the deploy, in a project from `sayso init`."""

import sys
from io import StringIO

from dotenv import dotenv_values

from tests.cli.serving import dev
from tests.guides.projects import write_project
from tests.platforms import building
from tests.support.chat import Chat, client
from tests.support.desk import ok, refused
from tests.support.docs import blocks
from tests.support.needs import program
from tests.support.strict_providers import StrictProvider

PAGE = "docs/tutorial.md"


async def test_a_large_refund_is_paid_once_both_keys_approve(tmp_path):
    building.sayso("init", project := tmp_path / "desk", cwd=tmp_path)
    write_project(PAGE, project)
    building.run(sys.executable, "-m", "pytest", "--asyncio-mode=auto", "tests", cwd=project)

    (make_keys,) = (block for block in blocks(PAGE, "sh") if "SAYSO_KEYS" in block)
    make_keys = make_keys.replace("uv run", '"$PYTHON" -m')
    building.run(program("sh"), "-ec", make_keys, cwd=project, env={"PYTHON": sys.executable})
    with StrictProvider("anthropic") as vendor:
        (model,) = blocks(PAGE, "dotenv")
        env = vendor.env | {"SAYSO_MODEL": dotenv_values(stream=StringIO(model))["SAYSO_MODEL"]}
        building.sayso("check", cwd=project, env=env)

    with dev(cwd=project) as server:
        keys = dotenv_values(project / ".env")["SAYSO_KEYS"].split(",")
        ann, maria, sam = (client(server.url, key) for key in keys)
        small = await Chat(ann).say("refund order 1001")
        assert "Refunded 42.50" in (await small.decide(True)).text

        large = await Chat(ann).say("refund order 1002")
        path, yes = f"/api/approvals/{large.approval_ids[0]}", {"granted": True}
        assert refused(await ann.post(path, json=yes))[0] == 403
        assert ok(await maria.post(path, json=yes))["status"] == "pending"
        assert ok(await sam.post(path, json=yes))["output"] == "Refunded 1250.00 on order 1002."
