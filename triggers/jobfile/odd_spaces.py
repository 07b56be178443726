"""Spaces that YAML takes for text. They come with what is pasted from a page, and look like any other."""

import re
import unicodedata
from itertools import islice

from triggers.specs import Fault
from triggers.specs.faults import MOST_FAULTS

_ODD = "\xa0\u1680\u2000-\u200b\u202f\u205f\u3000"
# In the indentation, after a list's dash, or after the colon of a key. Inside a value it is only text.
_WHERE_IT_MATTERS = re.compile(
    rf"""(?:^[ -]*+(?:[\w./-]++:)?|[{{,] *+[\w./-]++:|":)([{_ODD}])""", re.MULTILINE
)


def odd_spaces(text: str) -> list[Fault]:
    """A fault for each line with one where YAML needs an ordinary space."""
    if text.isascii() or not re.search(f"[{_ODD}]", text):
        return []
    by_line = {
        text.count("\n", 0, found.end()) + 1: unicodedata.name(found[1]).lower()
        for found in islice(_WHERE_IT_MATTERS.finditer(text), MOST_FAULTS)
    }
    advice = "as text from a web page does. YAML takes it for text: type an ordinary one."
    return [
        Fault((), f"This line has {'an' if name[0] in 'eio' else 'a'} {name}, {advice}", line=line)
        for line, name in by_line.items()
    ]
