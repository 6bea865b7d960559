"""Markdown, for text that nobody vouches for. Imported on first use."""

import re
import time
import unicodedata
from collections.abc import Sequence
from typing import Any

from linkify_it import LinkifyIt
from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml
from markdown_it.rules_block import StateBlock
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token

#: Of CPU, for one request: several times what its largest allowed size takes in ordinary prose.
MAX_SECONDS = 2.0
_END_OF_LINK = re.compile(r"[\s\u3001-\u3003\u3008-\u301f\uff01-\uff0f\uff1a-\uff1f]")


class _OutOfTimeError(Exception):
    pass


def render(texts: Sequence[str]) -> list[str | None]:
    """Each text's HTML, or None for those that there was no time for."""
    env = {"deadline": time.thread_time() + MAX_SECONDS}
    html: list[str | None] = []
    try:
        html.extend(_PARSER.render(text, env) for text in texts)
    except _OutOfTimeError:
        html += [None] * (len(texts) - len(html))
    return html


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Any other link stays the text that it was written as."""
        return url.lower().startswith(("https://", "http://", "mailto:"))


class _Linkify(LinkifyIt):  # type: ignore[misc]
    """Finds bare links. It would take Chinese and Japanese punctuation as part of an address."""

    def match_at_start(self, text: str) -> Any:
        end = _END_OF_LINK.search(text)
        return super().match_at_start(text[: end.start()] if end else text)

    def match(self, text: str) -> Any:
        found = super().match(_END_OF_LINK.sub(" ", text)) or []
        # Otherwise `main.py` and `notes.md` would be links to Paraguay and Moldova.
        return [each for each in found if each.schema or each.raw.lower().startswith("www.")]


def _watch_clock(state: StateBlock | StateInline, *_: Any) -> bool:
    """A rule that only checks the time, since a few lines can make a table of 65,000 cells."""
    if time.thread_time() > state.env["deadline"]:
        raise _OutOfTimeError
    return False


def _emphasis_among_wide_letters(state: StateInline, silent: bool) -> bool:
    """CommonMark wants a space after `**好。**`, and Chinese and Japanese have none."""
    start, count = state.pos, len(state.delimiters)
    if state.src[start] != "*" or not emphasis.tokenize(state, silent):
        return False
    before = state.src[start - 1] if start else " "
    after = state.src[state.pos] if state.pos < state.posMax else " "
    if any(unicodedata.east_asian_width(each) in "WF" for each in (before, after)):
        for delimiter in state.delimiters[count:]:
            delimiter.open, delimiter.close = not after.isspace(), not before.isspace()
    return True


def _rank_headings(state: StateCore) -> None:
    """Put headings below the page's own, with no level skipped. A class keeps each one's size."""
    above: list[int] = []
    for token in state.tokens:
        if token.type == "heading_open":
            size = int(token.tag[1])
            above = [*(each for each in above if each < size), size]
            token.attrs["class"] = f"size-{size}"
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(len(above) + 1, 6)}"


def _fit_for_page(state: StateCore) -> None:
    for token in state.tokens:
        # The page's policy allows no inline style.
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).removeprefix("text-align:")
        # Only outermost blocks: `auto` looks past any element that has a direction of its own.
        if token.level == 0 and token.nesting == 1:
            token.attrs["dir"] = "auto"
        # What may scroll must be within the keyboard's reach.
        if token.type == "table_open":
            token.attrs["tabindex"] = "0"
        if token.children:
            token.children = _without_images(token.children)


def _without_images(inline: list[Token]) -> list[Token]:
    """Loading an image would hand its address, and any data in it, to whoever serves it."""
    kept: list[Token] = []
    in_link = False
    for token in inline:
        if token.type in ("link_open", "link_close"):
            in_link = token.type == "link_open"
        if token.type != "image":
            kept.append(token)
            continue
        label = Token("text", "", 0, content=f"Image: {token.content or token.attrs['src']}")
        opening = Token("link_open", "a", 1, {"href": token.attrs["src"]})
        kept += [label] if in_link else [opening, label, Token("link_close", "a", -1)]
    return kept


def _link(renderer: Any, tokens: Sequence[Token], at: int, *_: Any) -> str:
    """Its tooltip is where it leads, whatever title it was given."""
    href = escapeHtml(str(tokens[at].attrs["href"]))
    return f'<a href="{href}" title="{href}" target="_blank" rel="noopener noreferrer">'


def _code(renderer: Any, tokens: Sequence[Token], at: int, *_: Any) -> str:
    return f'<pre tabindex="0"><code>{escapeHtml(tokens[at].content)}</code></pre>\n'


def _list_item(renderer: Any, tokens: Sequence[Token], at: int, *context: Any) -> str:
    """Gives a task's checkbox a name for screen readers, which the library's own lacks."""
    opening: str = renderer.renderToken(tokens, at, *context)
    if "checked" not in tokens[at].meta:
        return opening
    state = 'checked aria-label="Done"' if tokens[at].meta["checked"] else 'aria-label="To do"'
    return f'{opening}<input type="checkbox" disabled {state}>'


# With no reference links, a text can be rendered a few blocks at a time, `[1]` stays a citation,
# and one long address can't be repeated thousands of times.
_OPTIONS = {"html": False, "breaks": True, "linkify": True, "tasklists": True}
_PARSER = _Parser("js-default", _OPTIONS).disable("reference")
_PARSER.linkify = _Linkify(options={"fuzzy_link": True, "fuzzy_email": True})
_PARSER.block.ruler.before("table", "clock", _watch_clock)
_PARSER.inline.ruler.before("text", "clock", _watch_clock)
_PARSER.inline.ruler.before("emphasis", "wide_emphasis", _emphasis_among_wide_letters)
_PARSER.core.ruler.push("rank_headings", _rank_headings)
_PARSER.core.ruler.push("fit_for_page", _fit_for_page)
_PARSER.add_render_rule("link_open", _link)
_PARSER.add_render_rule("fence", _code)
_PARSER.add_render_rule("code_block", _code)
_PARSER.add_render_rule("list_item_open", _list_item)
