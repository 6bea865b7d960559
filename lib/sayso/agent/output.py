"""Reading an agent's typed answer from the model's text."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from sayso.data import invalid
from sayso.errors import ModelError

Output = TypeVar("Output", bound=BaseModel)

#: Where JSON may begin in a fence.
_FENCED = re.compile(r"```[^\n`{\[]{0,20}\s*(?=[{\[])")
_MAX_FENCES = 20


def parse_output(model: type[Output], text: str) -> Output:
    """Models often put the JSON in a code fence, among words. The last fence that fits counts."""
    errors = []
    for candidate in _candidates(text):
        try:
            return model.model_validate_json(candidate)
        except ValidationError as error:
            errors.append(error)
    problem = invalid(f"The answer doesn't fit {model.__name__}", errors[0])
    raise ModelError(problem.message, code="invalid_output")


def _candidates(text: str) -> Iterator[str]:
    is_bare = text.lstrip().startswith(("{", "["))
    starts = [] if is_bare else [fence.end() for fence in _FENCED.finditer(text)]
    for start in reversed(starts[-_MAX_FENCES:]):
        with suppress(ValueError, RecursionError):
            yield text[start : json.JSONDecoder().raw_decode(text, start)[1]]
    yield text
