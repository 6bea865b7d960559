"""A request's parameters. The agent's own settings decide how it answers, whatever they say."""

from collections.abc import Mapping
from typing import Any

from sayso.data import plain
from sayso.errors import BadRequestError

#: Read by the app, or with no bearing on the answer.
_ACCEPTED = (
    *("stream", "stream_options", "messages", "model", "metadata", "tools"),
    *("user", "safety_identifier", "store", "service_tier", "prediction"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
)
#: With any other value, these ask for a kind of response that the caller would not get.
_ONLY_AS: dict[str, Any] = {
    "audio": None,
    "function_call": "auto",
    "functions": [],
    "logprobs": False,
    "modalities": ["text"],
    "n": 1,
    "response_format": {"type": "text"},
    "tool_choice": "auto",
    "top_logprobs": 0,
}


def check_parameters(body: Mapping[str, Any], *, answers_in_json: bool) -> list[str]:
    """A notice of those that are ignored, if any are. Raises BadRequestError for the rest."""
    given = [
        name
        for name, value in body.items()
        if name not in _ACCEPTED and value is not None and value != _ONLY_AS.get(name)
    ]
    met = ("response_format",) if answers_in_json else ()
    if refused := [name for name in given if name in _ONLY_AS and name not in met]:
        raise BadRequestError(
            f"Not supported: {_listed(refused)}. The agent's own settings decide how it answers, "
            "so leave this out of the request.",
            code="unsupported_parameter",
        )
    return [f"Ignored: {_listed(given)}. The agent's own settings apply."] if given else []


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{plain(name[:80])}`" for name in names[:20])
