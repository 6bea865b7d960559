"""The models that ship. Each is imported only when it is asked for."""

from collections.abc import Mapping
from importlib import import_module

from sayso.errors import ConfigError, MissingSettingError
from sayso.models import Fallbacks, Model
from sayso.settings import text

__all__ = ["get_model"]

#: Each provider's module and class.
_PROVIDERS = {
    "anthropic": ("anthropic", "AnthropicModel"),
    "bedrock": ("bedrock", "BedrockModel"),
    "gateway": ("gateway", "GatewayModel"),
    "openai": ("responses", "ResponsesModel"),
    "openai-compatible": ("chat", "ChatModel"),
}
_FORM = f"`demo` or `provider:name`, where the provider is one of {', '.join(_PROVIDERS)}"


def get_model(
    model: str,
    *,
    base_url: str | None = None,
    api_key: str | None = None,
    headers: Mapping[str, str] | None = None,
    timeout: float = 300,
) -> Model:
    """The model named `provider:name`, or `demo`. With `a,b`, b takes a step when a is down.

    `base_url` and `api_key` default to the vendor's usual variables. `headers` are sent with each
    request. `timeout` is how many seconds the model may go without writing anything.
    """
    if len(names := [name for name in model.split(",") if name.strip()]) > 1:
        if base_url or api_key or headers:
            raise ConfigError("Give each model its own get_model call, and pass them as a list.")
        return Fallbacks([get_model(name, timeout=timeout) for name in names])
    provider, name = _parts(model.strip(", "))
    if not provider and not name:
        raise MissingSettingError(f"No model is named. Set SAYSO_MODEL to {_FORM}.")
    if provider == "demo" and not name:
        from sayso.providers.demo import DemoModel

        return DemoModel()
    if provider not in _PROVIDERS or not name:
        # The value isn't repeated, since it may be a key that was pasted in the wrong place.
        raise ConfigError(f"The model (SAYSO_MODEL) must be {_FORM}.")
    if not timeout > 0:
        raise ConfigError("The model's timeout must be a number of seconds above zero.")
    from sayso.providers.settings import Access

    module, kind = _PROVIDERS[provider]
    build = getattr(import_module(f"{__name__}.{module}"), kind)
    first, _ = _parts((text("SAYSO_MODEL") or "").strip(", ").partition(",")[0])
    access = Access(base_url, api_key, headers, timeout, first == provider if first else None)
    built: Model = build(provider, name, access)
    return built


def _parts(model: str) -> tuple[str, str]:
    provider, _, name = model.partition(":")
    return provider.strip().lower().replace("_", "-"), name.strip()
