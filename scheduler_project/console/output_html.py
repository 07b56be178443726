"""A run's output as HTML, for the dark box of the execution's screen."""

from functools import lru_cache
from html import escape

from django.utils.safestring import SafeString
from rich.style import Style
from rich.terminal_theme import TerminalTheme

from scheduler_project import terminal


def _colours(names: str) -> list[tuple[int, int, int]]:
    return [(red, green, blue) for red, green, blue in map(bytes.fromhex, names.split())]


# The background and the text are those of `.output` in charts.css. All sixteen can be read on it.
_BOX = Style(color="#d7deea", bgcolor="#0b0f17")
_BACKGROUND, _TEXT = _colours("0b0f17 d7deea")
_THEME = TerminalTheme(
    _BACKGROUND,
    _TEXT,
    _colours("7a8496 f47174 56c788 edb74f 6f9bff d08cf0 4fc6d6 d7deea"),
    _colours("939eb1 ff9a9a 86e3ad ffd580 9dbbff e5b3fa 88e3ee ffffff"),
)


def output_html(output: str) -> SafeString:
    pieces = (
        f'<span style="{css}">{escape(text)}</span>' if (css := _css(style)) else escape(text)
        for text, style in terminal.rendered(output)
    )
    return SafeString("".join(pieces))


@lru_cache(maxsize=1024)
def _css(style: Style) -> str:
    if style.bgcolor and not style.bgcolor.is_default and not style.reverse:
        return style.get_html_style()  # The usual palette, since ours has no black and no dark colour.
    # rich swaps only the colours that were given.
    return (_BOX + style if style.reverse else style).get_html_style(_THEME)
