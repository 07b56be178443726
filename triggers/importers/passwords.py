"""Values that look like passwords are kept apart from the job, which names them as secrets."""

import re
from collections.abc import Mapping
from typing import Any

from health.phrases import phrase
from health.redaction import MASK, redact

_SECRET_WORD = re.compile(
    r"password|passwd|passphrase|secret|senha|credential|webhook|token(?!s|iz)"
    r"|(?<![a-z])(?:db|pg|ssh|ftp|smtp|mysql)?(?:pass|pw)(?![a-z])|(?<!^old)(?<!^)pwd"
    r"|(?:api|access|app|auth|private|license|encryption|signing|account|master)_?key"
)
_WHERE_IT_IS_KEPT = re.compile(r"(?:file|path|dir)$")
_LEADING_ASSIGNMENT = re.compile(r"""(\w+)=('[^']*'|"[^"$`\\]*"|[^\s'"$`\\;&|<>()~]+)[ \t]+""")
_ASSIGNMENT = re.compile(r"""\b(\w+)=((?:'[^']*'?|"[^"]*"?|[^\s'"])+)""")
_PASSWORD_OPTION = re.compile(
    r"""(\b(?:mysql|mariadb)\w*\b[^|;&]{0,500}?\s-p|\s(?:-u|--user)[ =]["']?[\w.@-]+:|\bsshpass\s+-p\s*"""
    r"""|\s--(?:password|token|senha)\s+(?!-))(?:'[^']+'|"[^"$][^"]*"|["']?[^\s$"']\S*)"""
)


class Vault:
    """The secrets of one job, by the names that it wishes for them."""

    def __init__(self) -> None:
        self.secrets: dict[str, str] = {}

    def hide(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Variables or parameters, with a reference in place of each password."""
        return {
            key: self.keep(key, value) if is_password(key, value) else value for key, value in values.items()
        }

    def hide_leading(self, command: str) -> tuple[str, dict[str, Any]]:
        """Rewrites `PGPASSWORD=x pg_dump` to read the value from a variable, and gives such variables."""
        rewritten, env, position = "", {}, 0
        while found := _LEADING_ASSIGNMENT.match(command, position):
            name, value, position = found[1], found[2], found.end()
            value = value[1:-1] if value[0] in "'\"" else value
            if is_password(name, value) and f"SECRET_{name}" not in env:
                env[f"SECRET_{name}"] = self.keep(name, value)
                rewritten += f'{name}="$SECRET_{name}" '
            else:
                rewritten += found[0]
        return rewritten + command[position:], env

    def keep(self, key: str, value: str) -> dict[str, str]:
        wish = name = re.sub(r"[^\w.-]+", "_", key).strip(".-")[:180] or "secret"
        number = 1
        while self.secrets.setdefault(name, value) != value:
            number += 1
            name = f"{wish}-{number}"
        return {"secret": name}


def is_password(key: str, value: object) -> bool:
    if not isinstance(value, str) or not value.strip():
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", key).lower()
    named_so = words == "pwd" and not value.startswith("/")
    named_so |= bool(_SECRET_WORD.search(words)) and not _WHERE_IT_IS_KEPT.search(words)
    return named_so or redact(value) != value


def warnings_about(command: str) -> list[str]:
    """Rewriting the middle of a shell command could change what it does, so that is left to its owner."""
    literal = re.sub(r"""\S*=["']?\$\S*""", "", command) if len(command) < 5000 else command
    if redact(literal) == literal and not _PASSWORD_OPTION.search(literal):
        return []
    return [
        phrase(
            "The command seems to hold a password, which all who see the job can read: move it to a secret."
        )
    ]


def without_passwords(command: str) -> str:
    """For showing. What `warnings_about` recognises is masked."""
    return redact(_PASSWORD_OPTION.sub(rf"\1{MASK}", command))


def line_without_passwords(line: str) -> str:
    """For a line that could not be read, so that its variables have not been moved into secrets."""
    return without_passwords(
        _ASSIGNMENT.sub(
            lambda found: f"{found[1]}={MASK}" if is_password(*found.groups()) else found[0], line
        )
    )
