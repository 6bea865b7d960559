"""Who runs an operator's command, and on which app's threads."""

import asyncio
import getpass
import logging
import os
import pkgutil
from argparse import Namespace
from contextlib import aclosing, suppress

from sayso.cli.printing import note
from sayso.cli.project import load_app, read_dotenv
from sayso.errors import BadRequestError, ConfigError, logger
from sayso.principal import Principal
from sayso.settings import text
from sayso.threads import Threads
from sayso.web.application import App


class Operator:
    """Whoever has the store's credentials, and so every power over it."""

    def __init__(self, threads: Threads, options: Namespace) -> None:
        self.threads = threads
        self.admin = threads.admin
        self.tenant: str | None = getattr(options, "tenant", None)
        self._source: str | None = getattr(options, "source", None)
        name, roles = getattr(options, "by", None) or _login(), ("admin", "read-chats", "erase")
        self.principal = Principal(name, roles, self.tenant, source="command")

    @property
    def place(self) -> str:
        """For messages, so that a wrong store, name or tenant is noticed."""
        return f"the app {self.threads.config.app!r} on {type(self.threads.store).__name__}"

    @property
    def scope(self) -> str:
        tenant = f"the tenant {self.tenant!r}" if self.tenant else "no tenant (see --tenant)"
        return f"{self.place}, with {tenant}"

    async def find(self, id: str) -> Principal | None:
        """The one person with this id who has threads. Says so if there is none."""
        sources = [self._source] if self._source else _usual_sources()
        candidates = (Principal(id, tenant=self.tenant, source=source) for source in sources)
        found = [person for person in candidates if await self.admin.knows(person)]
        if len(found) > 1:
            choices = " or ".join(f"--source {person.source}" for person in found)
            raise BadRequestError(f"{len(found)} people have the id {id!r}. Add {choices}.")
        if not found:
            note(f"Nothing is stored for {id!r} in {self.scope}.")
            note(f"Sources tried: {', '.join(sources)}. `sayso usage` lists ids and their sources.")
        return found[0] if found else None


def operate(command: str, **arguments: object) -> None:
    """`command` names an async function of an `Operator` and the arguments."""
    options = Namespace(**arguments)
    read_dotenv()
    os.environ["SAYSO_MODEL"] = "demo"  # No model is asked, so none needs its key.
    # The app would log the settings that it lacks, such as a sign-in, which commands don't need.
    logger.addHandler(quiet := logging.NullHandler())
    try:
        app = load_app(options.app)
    finally:
        logger.removeHandler(quiet)
    if not isinstance(app, App):
        raise ConfigError("Name the app that create_app() returned, with --app MODULE:APP.")

    async def run(threads: Threads) -> None:
        async with aclosing(threads.store):
            operator = Operator(threads, options)
            if await operator.admin.is_empty():
                note(
                    f"There is no thread at all in {operator.place}. Check SAYSO_STORE and "
                    "SAYSO_NAME, or name your app with --app MODULE:APP."
                )
            await pkgutil.resolve_name(command)(operator, options)

    asyncio.run(run(app.threads))


def _usual_sources() -> list[str]:
    issuer = text("SAYSO_JWT_ISSUER")
    return ["key", *([f"jwt:{issuer.rstrip('/')}"] if issuer else []), "app", "local"]


def _login() -> str:
    with suppress(KeyError, OSError):  # In a container, the user may have no name.
        return getpass.getuser()
    return "operator"
