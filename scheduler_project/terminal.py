"""A run's output as a terminal would show it: colours, and lines that progress bars have written over.

Only what moves within the output or colours it is obeyed. All other escape sequences are dropped, so that a
job cannot set a window's title, make a link or touch what was on the reader's screen before.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from rich.ansi import AnsiDecoder
from rich.style import Style

_CONTROLS = r"\x00-\x08\x0b-\x1f\x7f-\x9f"
_ANY_CONTROL = re.compile(f"[{_CONTROLS}]")
_TOKEN = re.compile(
    rf"""(?P<text>[^\n{_CONTROLS}]+)
    | \x1b\[(?P<arguments>[0-?]{{0,100}})[ -/]{{0,4}}(?P<command>[@-~])
    | \x1b[]PX^_][^\x07\x1b\n]{{0,4000}}(?:\x07|\x1b\\)  # A title, a link or the like.
    | \x1b[ -/]{{0,4}}[0-~]
    | (?P<control>.)""",
    re.VERBOSE | re.DOTALL,
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]{0,100}|[]PX^_][^\x07\x1b\n]{0,4000}\x1b?|[ -/]{0,4})\Z")
_NUMBERS = re.compile("[0-9;]*")

# No terminal is larger. These keep a few characters of output from costing much time or memory.
_ROWS, _COLUMNS = 200, 1000
_MOST_PADDING = 1_000_000

PLAIN = Style.null()


class Span(NamedTuple):
    text: str
    style: Style


class Action(NamedTuple):
    """`command` is "text", a line end, or the letter of a terminal's sequence, such as A for up."""

    command: str
    text: str = ""
    number: int = 0


def is_plain(output: str) -> bool:
    """It is shown just as it is."""
    return not _ANY_CONTROL.search(output)


def without_unfinished_end(output: str) -> str:
    """Output that is still coming may end within an escape sequence."""
    found = _UNFINISHED.search(output, max(len(output) - 4010, 0))
    return output[: found.start()] if found else output


def actions(output: str) -> Iterator[Action]:
    for token in _TOKEN.finditer(output):
        text, arguments, command, control = token.groups()
        if text:
            yield Action("text", text)
        elif control in ("\n", "\r"):
            yield Action(control)
        elif control == "\b":
            yield Action("D", number=1)
        elif command == "m" and _NUMBERS.fullmatch(arguments):
            yield Action("m", arguments)
        elif command and command in "ABCDEFGJK" and (arguments.isdigit() or not arguments):
            number = min(int(arguments or 0), _COLUMNS)
            if command in "EF":  # Down or up, and to the line's start.
                yield Action("\r")
                command = "B" if command == "E" else "A"
            yield Action(command, number=number if command in "JK" else max(number, 1))


def rendered(output: str) -> list[Span]:
    if is_plain(output):
        return [Span(output, PLAIN)]
    screen = _Screen()
    for action in actions(without_unfinished_end(output)):
        screen.obey(action)
    return screen.spans()


class LiveFilter:
    """For a real terminal: passes on, piece by piece, only what `rendered` would obey."""

    def __init__(self) -> None:
        self._unfinished = ""
        self._row = self._last_row = 0
        self._coloured = False

    def feed(self, piece: str) -> Iterator[Span | str]:
        """Gives the job's text as spans, and the sequences to send as they are."""
        whole = self._unfinished + piece
        ready = without_unfinished_end(whole)
        self._unfinished = whole[len(ready) :]
        for command, text, number in actions(ready):
            if command == "text":
                yield Span(text, PLAIN)
            elif command in "\r\n":
                self._row += command == "\n"
                self._last_row = max(self._last_row, self._row)
                yield command
            elif command == "m":
                self._coloured = True
                yield f"\x1b[{text}m"
            elif command in "AB":
                yield self._move(-number if command == "A" else number)
            elif command != "J" or number == 0:
                yield f"\x1b[{number}{command}"

    def end(self) -> str:
        """Leaves the terminal on the output's last line, with no colour."""
        return self._move(self._last_row) + ("\x1b[0m" if self._coloured else "")

    def _move(self, rows: int) -> str:
        rows = min(max(rows, -self._row), self._last_row - self._row)
        self._row += rows
        return f"\x1b[{abs(rows)}{'A' if rows < 0 else 'B'}" if rows else ""


class _Line:
    """Its characters, and the style of each."""

    def __init__(self) -> None:
        self.characters: list[str] = []
        self.styles: list[Style] = []

    def __len__(self) -> int:
        return len(self.characters)

    def write(self, column: int, text: str, style: Style) -> None:
        self.characters[column : column + len(text)] = text
        self.styles[column : column + len(text)] = [style] * len(text)

    def erase_from(self, column: int) -> None:
        del self.characters[column:], self.styles[column:]

    def spans(self) -> Iterator[Span]:
        text, start = "".join(self.characters), 0
        for style, alike in groupby(self.styles):
            end = start + len(list(alike))
            yield Span(text[start:end], style)
            start = end


class _Screen:
    """As wide and as tall as the output needs. A character takes one column, and a line feed returns too."""

    def __init__(self) -> None:
        self._lines = [_Line()]
        self._row = self._column = 0
        self._style = PLAIN
        self._padding_left = _MOST_PADDING

    def obey(self, action: Action) -> None:
        line, number = self._lines[self._row], action.number
        match action.command:
            case "text":
                self._write(line, action.text)
            case "\n":
                self._row, self._column = self._row + 1, 0
                if self._row == len(self._lines):
                    self._lines.append(_Line())
            case "m":
                self._style = _restyled(self._style, action.text)
            case "A":
                self._row = max(self._row - number, len(self._lines) - _ROWS, 0)
            case "B":
                self._row = min(self._row + number, len(self._lines) - 1)
            case "C":
                self._column += number
            case "D":
                self._column = max(self._column - number, 0)
            case "G" | "\r":
                self._column = max(number - 1, 0)
            case "K" if number == 1:
                line.write(0, " " * min(self._column + 1, len(line), _COLUMNS), PLAIN)
            case "K":
                line.erase_from(0 if number else self._column)
            case "J" if number == 0:  # Clearing the whole screen would hide what a log is kept for.
                line.erase_from(self._column)
                del self._lines[self._row + 1 :]

    def spans(self) -> list[Span]:
        return [span for line in self._lines for span in (Span("\n", PLAIN), *line.spans())][1:]

    def _write(self, line: _Line, text: str) -> None:
        if padding := min(max(self._column - len(line), 0), self._padding_left):
            self._padding_left -= padding
            line.write(len(line), " " * padding, PLAIN)
        start = min(self._column, len(line))
        line.write(start, text, self._style)
        self._column = start + len(text)


@lru_cache(maxsize=1024)
def _restyled(style: Style, arguments: str) -> Style:
    decoder = AnsiDecoder()
    decoder.style = style
    decoder.decode_line(f"\x1b[{arguments or 0}m")
    return decoder.style
