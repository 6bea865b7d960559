"""Vercel's AI Gateway: chat completions, with a key or the deployment's own identity."""

from urllib.parse import SplitResult

from sayso import invocation
from sayso.models import ModelRequest, ModelSettings
from sayso.providers.chat import PATH, ChatModel
from sayso.providers.history import Json
from sayso.providers.settings import Access, endpoint, find_key, require_key
from sayso.settings import text

_KEY = "AI_GATEWAY_API_KEY"


class GatewayModel(ChatModel):
    key_advice = f"Check {_KEY}. Without one, run `vercel env pull` for a fresh OIDC token."
    headers_variable = None

    def locate(self, access: Access) -> tuple[SplitResult, str]:
        url = endpoint(
            access.base_url, "AI_GATEWAY_BASE_URL", "https://ai-gateway.vercel.sh/v1", PATH
        )
        key = find_key(access.api_key, _KEY)
        # On Vercel the token comes with each request, so there is none to look for yet.
        if not key and not text("VERCEL"):
            _oidc_token()
        return url, key

    def build(self, request: ModelRequest, settings: ModelSettings) -> Json:
        body = super().build(request, settings)
        if effort := body.pop("reasoning_effort", None):
            body["reasoning"] = {"effort": effort}
        # Claude's prompts are cached only where they are marked. This has the Gateway mark them.
        body["providerOptions"] = {"gateway": {"caching": "auto"}}
        return body

    async def credentials(self, body: bytes) -> dict[str, str]:
        return {"authorization": f"Bearer {self.key or _oidc_token()}"}


def _oidc_token() -> str:
    call = invocation.current()
    token = find_key(call.oidc_token if call else None, "VERCEL_OIDC_TOKEN")
    return token or require_key(None, _KEY, ", or turn on OIDC for the Vercel project")
