"""What a store's URL says to Sayso, as opposed to the store's client."""

from urllib.parse import parse_qsl

from sayso.errors import ConfigError


def split_durable(url: str) -> tuple[str, bool]:
    """The URL without its `durable` option, and whether that vouches for the server."""
    options = {name.lower(): value for name, value in parse_qsl(url.partition("?")[2])}
    said = options.get("durable", "false").strip().lower()
    if said not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ConfigError("In SAYSO_STORE, `durable` is true or false.")
    return without_options(url, "durable"), said in ("true", "yes", "on", "1")


def without_options(url: str, *names: str) -> str:
    """A slash before the options goes too: libpq would take it as part of the database's name."""
    address, _, query = url.partition("?")
    address = address.removesuffix("/") if address.count("/") > 3 else address
    kept = [it for it in query.split("&") if it and it.partition("=")[0].lower() not in names]
    return f"{address}?{'&'.join(kept)}" if kept else address
