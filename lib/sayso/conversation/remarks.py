"""What Sayso itself tells the user within a reply. A client gets each as the data part `notice`."""

from sayso.messages import DataPart, Part

_MESSAGES = {
    "attachment_rejected": "An attachment was left out.",
    "clipped": "Something in this conversation is too long for the model, so it saw part of it.",
    "content_withheld": "The model's provider refused something in this conversation, so the model "
    "no longer sees it.",
    "context_trimmed": "This conversation is too long for the model, so its oldest turns were "
    "summarised or left out.",
    "cut_off": "The answer broke off here.",
    "invalid_output": "This answer didn't fit, so it is asked again.",
}


def remark(code: str, detail: str = "") -> DataPart:
    message = f"{_MESSAGES[code]} {detail}".strip()
    return DataPart(name="notice", data={"code": code, "message": message})


def without_detail(part: Part) -> DataPart | None:
    """None if the part is not one of these."""
    match part:
        case DataPart(name="notice", data={"code": str(code)}) if code in _MESSAGES:
            return remark(code)
    return None
