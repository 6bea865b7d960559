"""A notice's typed properties have the fields that their types name."""

from typing import get_args, get_type_hints

import sayso as ai
from tests.support.desk import REFUND, ok

PROPERTIES = ("approval", "call", "grant", "turn")


async def test_each_notice_has_its_data_under_one_property(desk):
    heard = []
    desk.rule = ai.Approval(role="finance", remember=ai.Remember())
    app = desk.start(on_notice=heard.append)
    chat = await desk.paused(f"{REFUND}; {REFUND}; lookup()", app=app)
    desk.found = ai.OutcomeUnknownError("the line went dead")
    ok(await desk.vote(chat.approval_ids[0], "fay:finance", app, granted=True, remember=True))
    await app.threads.revoke(ai.Principal("ann"), chat.approval_ids[0])
    await app.threads.sweep()
    assert len({notice.type for notice in heard}) == 7
    for notice in heard:
        (name,) = [name for name in PROPERTIES if getattr(notice, name) is not None]
        kind, _ = get_args(get_type_hints(getattr(ai.Notice, name).fget)["return"])
        assert kind.__required_keys__ <= getattr(notice, name).keys() <= set(get_type_hints(kind))
