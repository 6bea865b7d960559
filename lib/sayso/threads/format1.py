"""Where format 1 listed a thread. Its entries move to today's lists when it is next written."""

from sayso.messages.seconds import DAY
from sayso.principal import EVERY_ROLE
from sayso.stores.base import Slot
from sayso.threads.keys import Keys, newest_first, oldest_first
from sayso.threads.state import Thread


def due(keys: Keys) -> str:
    return f"{keys.app}:due"


def used(keys: Keys) -> str:
    """Sorted by the number of the day. Every thread that is still in format 1 is on it."""
    return f"{keys.app}:used"


def used_slot(keys: Keys, key: str, thread: Thread) -> Slot:
    return Slot(used(keys), f"{int(thread.used_at // DAY):06d}:{key}")


def slots_of(keys: Keys, key: str, thread: Thread) -> set[Slot]:
    undecided = thread.undecided()
    times = [thread.prompted_at, *sorted(w.expires_at for w in undecided if w.expires_at)[:1]]
    slots = {Slot(due(keys), oldest_first(at, key)) for at in times}
    slots.add(used_slot(keys, key, thread))
    if thread.id is None:
        return slots
    owner = thread.owner
    slots.add(Slot(keys.threads_of(owner), newest_first(thread.prompted_at, key)))
    for wait in (wait for wait in undecided if wait.asks_people):
        roles = (wait.role, EVERY_ROLE) if wait.role else ("reviewer",)
        names = [keys.inbox_of(owner), *(keys.inbox_for(owner.tenant, role) for role in roles)]
        slots |= {Slot(name, newest_first(undecided[0].asked_at, key)) for name in names}
    return slots
