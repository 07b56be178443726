"""Tells a user from a program after an entry's time. A crontab does not say whether it has a user column."""

import pwd
import re
import shutil
from functools import lru_cache

from triggers.importers import shell

_USER = re.compile(r"[^\W\d][\w.@-]*\$?")
_NEVER_PROGRAMS = ("root", "www-data", "nobody")
_USUAL_USERS = ("postgres", "deploy", "ubuntu", "ec2-user", "apache", "daemon", "oracle", "tomcat", "jenkins")
# The old server had these, whether or not this one does.
_PROGRAMS = {
    *shell.KEYWORDS, *shell.BUILTINS, *shell.SMALL_TOOLS, *shell.WRAPPERS, *shell.INTERPRETERS,
    *shell.WITH_SUBCOMMANDS, "curl", "wget", "find", "rm", "cp", "mv", "tar", "gzip", "rsync", "scp", "chmod",
    "chown", "psql", "pg_dump", "mysqldump", "logrotate", "tmpwatch", "tmpreaper", "fstrim", "clamscan",
}  # fmt: skip
# Packages make users of these names.
_ALSO_USERS = {"git", "mail", "docker", "borg", "restic", "rails", "node", "certbot", "service"}
_NOT_A_COMMAND = re.compile(r"-(?!n\s)|[;&|<>]|[0-9]>")


def can_be_a_user(word: str, rest: str) -> bool:
    """For a system crontab, where `rest` would be the command."""
    if not _USER.fullmatch(word) or not rest or _NOT_A_COMMAND.match(rest):
        return False
    if word in _ALSO_USERS:
        return _starts_a_command(rest) or _is_installed(rest.split()[0])
    return _is_a_user_here(word) or not (shell.program_in(word) in _PROGRAMS or shell.is_script(word))


def is_surely_a_user(word: str, rest: str) -> bool:
    return word in _NEVER_PROGRAMS and bool(rest)


def seems_a_user(word: str, rest: str) -> bool:
    """For a user's crontab: `word` is no program that is known, and a whole command follows it."""
    if shell.program_in(word) in _PROGRAMS or not can_be_a_user(word, rest):
        return False
    if word in _USUAL_USERS or (_is_a_user_here(word) and not _is_installed(word)):
        return _starts_a_command(rest) or _is_installed(rest.split()[0])
    return _starts_a_command(rest) and not _is_installed(word)


def _starts_a_command(text: str) -> bool:
    first = text.split()[0]
    if re.match(r"[A-Z_][A-Z0-9_]*=|\(|[.~]?/|\$\{?\w+\}?/", first):
        return True
    # These are also what other programs call their subcommands.
    is_program = shell.program_in(first) in _PROGRAMS - {"export", "set", "exec", "service", "mail", "time"}
    return is_program or bool(shell.SCRIPT_ENDING.search(first))


@lru_cache(maxsize=1024)
def _is_installed(word: str) -> bool:
    return "/" not in word and bool(shutil.which(word, path="/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"))


def _is_a_user_here(word: str) -> bool:
    try:
        pwd.getpwnam(word)
    except (KeyError, ValueError):
        return False
    return True
