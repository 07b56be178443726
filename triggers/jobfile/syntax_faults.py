"""libyaml says where it gave up. This says what probably caused that, and what to do."""

import re
from typing import NoReturn

import yaml

from triggers.jobfile.tree import DEEPEST, refuse
from triggers.references import mistaken_in

_NO_BREAK_SPACE = re.compile(r"^[ -]*\xa0|:\xa0")


def refuse_character(line: int) -> NoReturn:
    refuse(line, "This line holds a control character or broken text. Remove it, and save the file as UTF-8.")


def refuse_syntax(text: str, error: yaml.MarkedYAMLError) -> NoReturn:
    mark, opening = error.problem_mark, error.context_mark
    assert mark is not None
    lines = text.splitlines()[: mark.line + 1]
    # These two are read as text, so the parser stumbles only on a later line.
    for number, line in list(enumerate(lines, 1))[-2:]:
        if _NO_BREAK_SPACE.search(line):
            refuse(
                number, "This line has a no-break space, as text from a web page does. Type an ordinary one."
            )
        if line.lstrip().startswith("//"):
            refuse(number, "A comment starts with #, not with //.")
    since = (
        f" ({error.context} from line {opening.line + 1})" if opening and opening.line != mark.line else ""
    )
    advice = _advice(lines[-1], mark.column, f"{error.context} {error.problem}")
    refuse(len(lines), f"This is not valid YAML: {error.problem}{since}. {advice}")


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
