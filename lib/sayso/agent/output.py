"""Reading an agent's typed answer from the model's text."""

import re
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from sayso.data import invalid
from sayso.errors import ModelError

Output = TypeVar("Output", bound=BaseModel)

_FENCED = re.compile(r"```[\w-]*\s*(\{.*?\})\s*```", re.DOTALL)


def parse_output(model: type[Output], text: str) -> Output:
    """Models often put the JSON in a code fence, with words around it. The last fence counts."""
    is_bare = text.lstrip().startswith(("{", "[")) or text.count("```") > 100
    fenced = [] if is_bare else _FENCED.findall(text)
    try:
        return model.model_validate_json(fenced[-1] if fenced else text)
    except ValidationError as error:
        problem = invalid(f"The answer doesn't fit {model.__name__}", error)
        raise ModelError(problem.message, code="invalid_output") from None
