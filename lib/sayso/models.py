"""What the agent needs of a model. `sayso.providers` holds the ones that ship."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from pydantic import ConfigDict, Field

from sayso.conversation.draft import Draft
from sayso.data import Data
from sayso.messages import Message


class ModelSettings(Data):
    """Settings that every provider understands. Those left out keep the vendor's default."""

    model_config = ConfigDict(extra="forbid")

    temperature: float | None = Field(default=None, ge=0)
    max_output_tokens: int | None = Field(default=None, gt=0)
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high"] | None = None
    #: `auto`, `none`, `required` or a tool's name. The last two hold for a reply's first step.
    tool_choice: str | None = None
    #: The vendor's own fields, merged into the request's body.
    extra: dict[str, Any] | None = None


class ToolSpec(NamedTuple):
    name: str
    description: str
    schema: dict[str, Any]


class ModelRequest(NamedTuple):
    """One step's request. Every call in `messages` has its result."""

    messages: Sequence[Message]
    instructions: str | None = None
    tools: Sequence[ToolSpec] = ()
    settings: ModelSettings | None = None
    #: The JSON schema that the final answer's text must fit.
    output_schema: dict[str, Any] | None = None
    #: Whether another model can take the step. If so, an outage is raised with no retry.
    has_fallback: bool = False


class Model(ABC):
    #: `provider:name`. It is stored with each step, so that provider state goes back only there.
    id: str

    @abstractmethod
    async def generate(self, request: ModelRequest, draft: Draft) -> None:
        """Write one step into `draft` as it arrives, ending with its `finish_reason`.

        Raises ModelError. The agent retries a ContextOverflowError with fewer turns, and an
        AttachmentRejectedError with fewer files.
        """

    async def aclose(self) -> None:  # noqa: B027
        """Close what the model keeps open between steps. It may still be used afterwards."""
