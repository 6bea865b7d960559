"""What the agent needs of a model. `sayso.providers` holds the ones that ship."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, cast

from pydantic import ConfigDict, Field

from sayso.conversation.draft import Draft
from sayso.data import Data
from sayso.errors import ConfigError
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

    @property
    def choices(self) -> Sequence["Model"]:
        """The models that may take a step, in order."""
        return (self,)

    @abstractmethod
    async def generate(self, request: ModelRequest, draft: Draft) -> None:
        """Write one step into `draft` as it arrives, ending with its `finish_reason`.

        Raises ModelError. The agent answers a ContextOverflowError with a smaller request, and
        an AttachmentRejectedError with fewer files.
        """

    async def aclose(self) -> None:  # noqa: B027
        """Close what the model keeps open between steps. It may still be used afterwards."""


class Fallbacks(Model):
    """Several models. The agent gives a step to the next when one has an outage."""

    def __init__(self, models: Sequence[Model]) -> None:
        self.id = ",".join(model.id for model in models)
        self._choices = [choice for model in models for choice in model.choices]

    @property
    def choices(self) -> Sequence[Model]:
        return self._choices

    async def generate(self, request: ModelRequest, draft: Draft) -> None:
        await self._choices[0].generate(request, draft)

    async def aclose(self) -> None:
        for model in self._choices:
            await model.aclose()


def one_model(given: Model | Sequence[Model]) -> Model:
    """What `model=` was given, be it a model or a list of them."""
    models = list(given) if isinstance(given, list | tuple) else [given]
    if not (models and all(isinstance(model, Model) for model in models)):
        raise ConfigError("The model must come from ai.get_model(...), or be a list of those.")
    return Fallbacks(cast(list[Model], models)) if len(models) > 1 else cast(Model, models[0])
