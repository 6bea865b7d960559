"""The messages of a conversation, indexed so that no change or look-up has to search them."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any, Self, cast

from sayso.conversation.calls import Call
from sayso.messages import Message, Part, ToolCallPart, Wait


class History:
    """Change it through `changes.py`, so that the change can be stored too."""

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        #: Every message in the order that it was added, those that have been cut included.
        self.all: list[Message] = []
        #: The positions in `all` that an edit or a regenerate has removed.
        self.cut: frozenset[int] = frozenset()
        #: The ids of calls with no result, oldest first. The values mean nothing.
        self.open_calls: dict[str, None] = {}
        #: By id, oldest first.
        self.pending: dict[str, Wait] = {}
        #: The calls that needed approval, or a rule's word that they didn't: each one's tool.
        self.gated: dict[str, str] = {}
        #: The approvals that made a grant, and the calls that were started under each.
        self.grants: dict[str, tuple[str, ...]] = {}
        #: A call's, wait's or replaceable part's position in `all`, and its index in that message.
        self._places: dict[Hashable, tuple[int, int]] = {}
        self._steps: dict[str, int] = {}
        self._replies: dict[str | None, tuple[int, ...]] = {}
        self._inside: dict[str | None, tuple[int, ...]] = {}
        self._waits_of_calls: dict[str, tuple[str, ...]] = {}
        for message in messages:
            self.add(message)

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = {name: index.copy() for name, index in vars(self).items()}
        return twin

    @property
    def messages(self) -> list[Message]:
        """The conversation as it stands, with sub-agents' messages."""
        return self.up_to(len(self.all))

    def up_to(self, end: int) -> list[Message]:
        messages, cut = self.all[:end], self.cut
        return [m for at, m in enumerate(messages) if at not in cut] if cut else messages

    def of_agent(self, parent_call_id: str | None) -> list[Message]:
        """One agent's own conversation: the top agent's, or that of the one inside a call."""
        if parent_call_id:
            return self.inside(parent_call_id)
        return [m for m in self.messages if not m.parent_call_id] if self._inside else self.messages

    def reply(self, reply_id: str | None) -> list[Message]:
        return [self.all[at] for at in self.positions_of(reply_id)]

    def inside(self, call_id: str) -> list[Message]:
        """The conversation of the sub-agent that this call runs, without its own sub-agents'."""
        return [self.all[at] for at in self._inside.get(call_id, ())]

    def steps(self, reply_id: str | None, parent_call_id: str | None = None) -> list[Message]:
        """One agent's own part of a reply: the top agent's, or that of the one inside a call."""
        if parent_call_id:
            return self.inside(parent_call_id)[1:]
        return [message for message in self.reply(reply_id) if not message.parent_call_id]

    def model_steps(self, reply_id: str | None, parent_call_id: str | None = None) -> list[Message]:
        """`steps` without notes, summaries and what a loop said in the user's voice."""
        return [step for step in self.steps(reply_id, parent_call_id) if step.role == "assistant"]

    def last_text(self, reply_id: str | None, parent_call_id: str | None = None) -> str:
        steps = self.model_steps(reply_id, parent_call_id)
        return steps[-1].text if steps else ""

    def ancestors(self, id: str) -> list[str]:
        """The calls that a call or wait is inside, innermost first."""
        found = []
        while parent := self.step_of(id).parent_call_id:
            found.append(id := parent)
        return found

    def root_of(self, id: str) -> str:
        """The outermost call that a call or wait is part of, or else itself."""
        part = self.find(id)
        own = part.tool_call_id if part and part.type == "hook" else None
        return [own or id, *self.ancestors(id)][-1]

    def agents_of(self, id: str) -> list[str]:
        """The names of the sub-agents that a call or wait is inside, outermost first."""
        return [self.call(call_id).part.name for call_id in self.ancestors(id)[::-1]]

    def path_of(self, wait: Wait) -> tuple[str, ...]:
        """It tells a tool from those of the same name in other agents."""
        return (*self.agents_of(wait.hook_id), wait.label)

    def calls_inside(self, call_id: str) -> Iterator[Call]:
        """At any depth."""
        for part in (part for step in self.inside(call_id) for part in step.calls):
            yield from (self.call(part.id), *self.calls_inside(part.id))

    def call_with_secret(self, secret: str) -> Call | None:
        place = self._places.get(("secret", secret))
        return (
            self.call(cast(ToolCallPart, self.all[place[0]].parts[place[1]]).id) if place else None
        )

    def cut_from(self, start: int) -> None:
        """A sub-agent of an earlier reply may have worked since, and its messages stay."""
        parents = ((at, self.all[at].parent_call_id) for at in range(start, len(self.all)))
        self.cut |= {
            at for at, id in parents if not id or self.position_of(self.root_of(id)) >= start
        }

    def positions_of(self, reply_id: str | None) -> tuple[int, ...]:
        return self._replies.get(reply_id, ())

    def position_of(self, id: str) -> int:
        """That of the step which holds this call or wait."""
        return self._places[id][0]

    def position_of_step(self, step: Message) -> int:
        return self._steps[step.id]

    def step(self, step_id: str) -> Message:
        return self.all[self._steps[step_id]]

    def step_of(self, id: str) -> Message:
        return self.all[self._places[id][0]]

    def find(self, id: str) -> Part | None:
        """The call or wait with this id, if there is one."""
        place = self._places.get(id)
        return self.all[place[0]].parts[place[1]] if place else None

    def wait(self, id: str) -> Wait:
        at, index = self._places[id]
        return cast(Wait, self.all[at].parts[index])

    def call(self, id: str) -> Call:
        at, index = self._places[id]
        waits = tuple(map(self.wait, self._waits_of_calls.get(id, ())))
        return Call(self.all[at], cast(ToolCallPart, self.all[at].parts[index]), waits)

    def pending_of(self, call_id: str) -> Wait | None:
        """What a call waits for now."""
        waits = self._waits_of_calls.get(call_id)
        return self.pending.get(waits[-1]) if waits else None

    def add(self, message: Message) -> None:
        at = len(self.all)
        self.all.append(message)
        if message.reply_id:
            self._replies[message.reply_id] = (*self.positions_of(message.reply_id), at)
        if parent := message.parent_call_id:
            self._inside[parent] = (*self._inside.get(parent, ()), at)
        if message.role == "assistant":
            self._steps[message.id] = at
            for index, part in enumerate(message.parts):
                self._index(part, (at, index))

    def add_part(self, step_id: str, part: Part) -> None:
        """A data part takes the place of one with its name and id in the same step."""
        at = self._steps[step_id]
        self._put(part, self._places.get(_name_of(part, at), (at, len(self.all[at].parts))))

    def update(self, id: str, **fields: Any) -> None:
        """Change a call or a wait."""
        at, index = place = self._places[id]
        self._put(self.all[at].parts[index].model_copy(update=fields), place)

    def _put(self, part: Part, place: tuple[int, int]) -> None:
        at, index = place
        old = self.all[at].parts
        parts = (*old[:index], part, *old[index + 1 :])
        self.all[at] = self.all[at].model_copy(update={"parts": parts})
        self._index(part, place)

    def _index(self, part: Part, place: tuple[int, int]) -> None:
        if (name := _name_of(part, place[0])) is None:
            return
        if part.type == "tool-call":
            self._index_call(part, place)
        elif part.type == "hook":
            self._index_wait(part)
        self._places[name] = place

    def _index_call(self, call: ToolCallPart, place: tuple[int, int]) -> None:
        _keep_if(call.result is None, self.open_calls, call.id, None)
        if call.secret:
            self._places["secret", call.secret] = place
        if call.cleared_by:
            self.gated[call.id] = call.name
        if (id := call.cleared_by) and id != "rule" and call.id not in self.grants.get(id, ()):
            self.grants[id] = (*self.grants.get(id, ()), call.id)

    def _index_wait(self, wait: Wait) -> None:
        _keep_if(wait.status == "pending", self.pending, wait.hook_id, wait)
        if (call_id := wait.tool_call_id) and wait.hook_id not in self._places:
            self._waits_of_calls[call_id] = (*self._waits_of_calls.get(call_id, ()), wait.hook_id)
        if call_id and wait.kind == "approval":
            self.gated[call_id] = wait.label
            if wait.resolution and wait.resolution.get("remember"):
                self.grants.setdefault(wait.hook_id, ())


def _name_of(part: Part, at: int) -> Hashable:
    if part.type == "tool-call":
        return part.id
    if part.type == "hook":
        return part.hook_id
    return (at, part.name, part.id) if part.type == "data" and part.id is not None else None


def _keep_if(condition: bool, index: dict[str, Any], id: str, value: Any) -> None:
    if condition:
        index[id] = value
    else:
        index.pop(id, None)
