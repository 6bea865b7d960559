"""A completion has one text, so a step that is asked again must be left out of it."""

from collections.abc import Iterable

from sayso import events
from sayso.conversation.replay import BROKE_OFF
from sayso.events import Event

_BOUNDARIES = (events.StepStartEvent, events.MessageEndEvent, events.StreamEndEvent)


class Retractions:
    """Drops the text of a step that broke off or was corrected.

    If some of it has been sent, the mark that says so is sent too. With `whole_steps`, no text is
    sent until its step has ended well.
    """

    def __init__(self, *, whole_steps: bool) -> None:
        self._whole_steps = whole_steps
        self._held: list[Event] = []
        self._has_words_out = False

    def without(self, burst: Iterable[Event]) -> list[Event]:
        passed: list[Event] = []
        for event in burst:
            is_mark = not self._has_words_out and _is_mark(event)
            if is_mark or (self._whole_steps and _is_failure(event)):
                self._held = [e for e in self._held if type(e) is not events.TextChunkEvent]
            if not is_mark:
                self._held.append(event)
            if type(event) in _BOUNDARIES:
                passed += self._held
                self._held, self._has_words_out = [], False
        if not self._whole_steps:
            self._has_words_out |= any(type(e) is events.TextChunkEvent for e in self._held)
            passed += self._held
            self._held = []
        return passed


def _is_mark(event: Event) -> bool:
    if type(event) is events.TextChunkEvent:
        return event.content == BROKE_OFF
    return notice_code(event) in ("cut_off", "invalid_output")


def notice_code(event: Event) -> str | None:
    """None for a sub-agent's notice, which has an id, as for any other event."""
    match event:
        case events.DataEvent(data_type="notice", data={"code": str(code)}, id=None):
            return code
    return None


def _is_failure(event: Event) -> bool:
    is_cut = type(event) is events.MessageEndEvent and event.finish_reason == "interrupted"
    return is_cut or type(event) is events.ErrorEvent
