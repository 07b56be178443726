"""What an unquoted value means in YAML 1.2. libyaml only parses, so `NO` and `18:30` stay text."""

import re

from triggers.specs import Bare

_CORE_SCHEMA = re.compile(
    r"(?P<null>~|null|Null|NULL|)"
    r"|(?P<bool>true|True|TRUE|false|False|FALSE)"
    r"|(?P<int>[-+]?[0-9]{1,100})"
    r"|(?P<based>0o[0-7]{1,100}|0x[0-9a-fA-F]{1,100})"
    r"|(?P<float>[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<endless>[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))"
)


def resolve(typed: str) -> str | Bare:
    found = _CORE_SCHEMA.fullmatch(typed)
    match found and found.lastgroup:
        case "null":
            return Bare(typed, None)
        case "bool":
            return Bare(typed, typed.lower() == "true")
        case "int":
            return Bare(typed, int(typed))
        case "based":
            return Bare(typed, int(typed, 0))
        case "float":
            return Bare(typed, float(typed))
        case "endless":
            return Bare(typed, float(typed.replace(".", "")))
    return typed
