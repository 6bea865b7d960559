"""Beginning a later reply, which tells of calls that ended after the chat had gone on."""

from sayso.conversation.call_record import RECORDED_IN_FULL, record_line
from sayso.conversation.changes import MessageAdded
from sayso.ids import new_id
from sayso.messages.message import note, quotation
from sayso.threads.records import Prompted
from sayso.threads.write import Write

_QUOTED_CHARACTERS = 2_000


def begin_report(write: Write) -> None:
    """Its prompt is a note of the server's. Each result is quoted apart from that, as data."""
    thread, reply_id = write.thread, new_id("msg")
    ids = tuple(thread.unreported)
    calls = [thread.history.call(id) for id in ids[:RECORDED_IN_FULL]]
    for call in calls:
        text = call.part.result.text if call.part.result else ""
        if len(text) > _QUOTED_CHARACTERS:
            text = f"{text[:_QUOTED_CHARACTERS]} [The call itself has the rest.]"
        quoted = quotation(f"The result of {call.part.name}", text, reply_id)
        write.add(MessageAdded(message=quoted))
    lines = "\n".join(record_line(call, with_result=False) for call in calls)
    more = f"\nAnd {len(ids) - len(calls)} more." * (len(ids) > len(calls))
    told = note(
        "These calls were still waiting when the conversation went on, and have now ended. Tell "
        f"the user how each went. Do not make them again. One JSON object a line:\n{lines}{more}"
    )
    write.add(Prompted(message=told.model_copy(update={"reports": ids}), reply_id=reply_id))
