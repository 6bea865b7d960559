"""Who a request is from."""

from collections.abc import Awaitable, Callable, Sequence

from starlette.requests import Request

from sayso.errors import ConfigError, UnauthenticatedError
from sayso.principal import Principal
from sayso.tools import awaited
from sayso.web.auth import cookies
from sayso.web.auth.forgery import refuse_if_forged
from sayso.web.auth.keys import KeyRing

Authenticate = Callable[[Request], Principal | Awaitable[Principal | None] | None]


class SignIn:
    def __init__(
        self,
        *,
        keys: KeyRing | None = None,
        others: Sequence[Authenticate] = (),
        is_local: bool = False,
    ) -> None:
        self.keys = keys
        self.sessions = cookies.Sessions(keys) if keys else None
        self.others = others
        #: Under `sayso dev` with no sign-in set up, every caller is a local person.
        self.is_local = is_local

    async def principal(self, request: Request) -> Principal:
        token = bearer(request)
        if self.keys and (holder := self.keys.holder_of(token)):
            return holder
        # Anything but a key may rest on a cookie, which a browser sends whoever asks it to.
        if request.method not in ("GET", "HEAD"):
            refuse_if_forged(request)
        if self.is_local:
            return cookies.local_person(cookies.read(request))
        # A caller who sends a token means that token, and not whoever is signed in to the page.
        session = "" if token else cookies.read(request)
        if self.sessions and (holder := self.sessions.holder_of(session)):
            return holder
        for authenticate in self.others:
            found = await awaited(authenticate(request))
            if isinstance(found, Principal):
                return found
            if found is not None:
                raise ConfigError("authenticate= must return an ai.Principal, or None.")
        raise UnauthenticatedError("Sign in, or send a valid key as `Authorization: Bearer KEY`.")


def bearer(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""
