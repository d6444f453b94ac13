"""The pieces of HTML that the page's parts share. Whatever is not yet `Html` is text, and is escaped."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from urllib.parse import urlencode

from tuner.records.values import Value, show


class Html(str):
    """Text that is markup already, and is not escaped again."""


def joined(pieces: Iterable[object]) -> Html:
    return Html("".join(piece if isinstance(piece, Html) else escape(str(piece)) for piece in pieces))


def tag(name: str, *children: object, css: str = "", **attributes: str) -> Html:
    """An HTML element. `css` is its class."""
    given = {"class": css} | attributes if css else attributes
    listed = "".join(f' {key}="{escape(value)}"' for key, value in given.items())
    return Html(f"<{name}{listed}>{joined(children)}</{name}>")


def address(**view: str) -> str:
    """The link to a view of the page, such as `#study=NAME`, which scripts/address.js reads."""
    return f"#{urlencode(view, errors='replace')}"


def tiles(figures: Iterable[tuple[str, str]]) -> Html:
    """A row of headline figures, each given with its caption."""
    return tag("div", *(tag("div", tag("b", big), small) for big, small in figures), css="tiles")


def warnings(texts: Iterable[str]) -> Html:
    return tag("ul", *(tag("li", text) for text in texts), css="warnings")


def table(heads: Sequence[object], rows: Iterable[Iterable[Html]], css: str = "") -> Html:
    """A table that scrolls within its own frame, so that a wide one does not widen the page."""
    head = tag("thead", tag("tr", *(tag("th", text) for text in heads)))
    body = tag("tbody", *(tag("tr", *cells) for cells in rows))
    return tag("div", tag("table", head, body, css=css), css="scrolls")


def configuration(params: Mapping[str, Value]) -> Html:
    """A configuration as `NAME=value` settings. A line breaks between them, and not within one."""
    spans = (tag("span", f"{name}={show(value)}") for name, value in params.items())
    return tag("span", Html(" ".join(spans)), css="settings")
