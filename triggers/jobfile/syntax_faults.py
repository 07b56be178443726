"""libyaml says where it gave up. This says what probably caused that, and what to do."""

import re
from typing import NoReturn

import yaml

from triggers.jobfile.tree import DEEPEST, refuse
from triggers.references import mistaken_in

# Characters. Enough for the rest of `{secret: NAME}`, at whose colon the parser gives up.
_READ_PAST_THE_FAULT = 300


def refuse_character(line: int) -> NoReturn:
    refuse(line, "This line holds a control character or broken text. Remove it, and save the file as UTF-8.")


def refuse_syntax(text: str, error: yaml.MarkedYAMLError) -> NoReturn:
    mark, opening = error.problem_mark, error.context_mark
    assert mark is not None
    # Only two lines are cut out: a list of all of them could take gigabytes.
    number, start = mark.line + 1, mark.index - mark.column
    line = text[start : mark.index + _READ_PAST_THE_FAULT].partition("\n")[0]
    previous = text[text.rfind("\n", 0, max(start - 1, 0)) + 1 : start]
    if start >= len(text) and number > 1:  # It gave up at the end of the file.
        number, line = number - 1, previous
    # A comment like this is read as text, so the parser may stumble only on the next line.
    for place, typed in ((number, line), (number - 1, previous)):
        if typed.lstrip().startswith("//"):
            refuse(place, "A comment starts with #, not with //.")
    since = (
        f" ({error.context} from line {opening.line + 1})" if opening and opening.line != mark.line else ""
    )
    advice = _advice(line, mark.column, f"{error.context} {error.problem}")
    refuse(number, f"This is not valid YAML: {error.problem}{since}. {advice}")


def _advice(line: str, column: int, problem: str) -> str:
    if "nesting depth" in problem:
        return f"A file may be nested {DEEPEST} levels deep."
    if re.match(r"[ -]*\t", line):
        return "Indent with spaces, not tabs."
    if line.startswith("```"):
        return "Remove the Markdown fence around the file."
    if (meant := mistaken_in(line.partition(": ")[2])) and re.fullmatch(r"\w{1,20} ", meant.prefix.lstrip()):
        form = f'{{secret: {meant.name}, prefix: "{meant.prefix.lstrip()}"}}'
        return f"A secret replaces a whole value. To put text before it, write {form}."
    if "alias" in problem:
        return "Put a value that starts with `*`, such as a cron expression, in quotes."
    if line[column : column + 1] == "@":
        return "Put a value that starts with `@`, such as @daily, in quotes."
    if "escape" in problem or "hexdecimal" in problem:
        return "Between double quotes, write a backslash twice. Between single quotes it needs no escape."
    return "Check the indentation, brackets and quotes. Text that holds `: ` goes in quotes."
