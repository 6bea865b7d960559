"""Finding the input that validates to given arguments."""

from typing import Any

from sayso.data import same


def patched(given: Any, shown: Any, wanted: Any) -> Any:
    """`given` was validated and came out as `shown`. This should come out as `wanted`.

    It keeps the input of every part that came out right, so that no validator converts that part
    twice, and has the wanted value for the rest. It is a guess, for the caller to check.
    """
    if same(shown, wanted):
        return given
    if all(isinstance(each, dict) for each in (given, shown, wanted)):
        kept = {key: item for key, item in given.items() if key in wanted or key not in shown}
        for key, item in wanted.items():
            if key in given and key in shown:
                kept[key] = patched(given[key], shown[key], item)
            elif key not in shown or not same(shown[key], item):
                kept[key] = item
        return kept
    if all(isinstance(each, list) for each in (given, shown, wanted)) and len(given) == len(shown):
        if len(shown) == len(wanted):
            return list(map(patched, given, shown, wanted))
        sources = dict(zip(map(repr, shown), given, strict=True))
        return [sources.get(repr(item), item) for item in wanted]
    return wanted
