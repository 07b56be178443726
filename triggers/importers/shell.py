"""What can be told from a shell command without running it."""

import re
import shlex
from itertools import groupby
from pathlib import PurePosixPath

# Enough to find the program in, and shlex is slow on more.
_WORTH_READING = 2000
_PREPARES = {
    "cd",
    "sleep",
    "test",
    "[",
    "[[",
    ".",
    "source",
    "export",
    "set",
    "umask",
    "command",
    "if",
    "expr",
}
_RUNS_ANOTHER = re.compile(
    r"flock|nice|ionice|timeout|nohup|env|exec|chronic|sudo|time|then|run-parts|(?:ba|z|da)?sh"
    r"|(?:python|php|perl|ruby|node|java)[0-9.]*|manage\.py|artisan|[{!]"
)
_NOT_A_PROGRAM = re.compile(r"-.*|\w+=.*|[0-9.]+[smhd]?|.*\.(?:lock|lck|pid)|.*/locks?/.*", re.DOTALL)
_SCRIPT_ENDING = re.compile(r"\.(?:sh|bash|py|php|pl|rb|js|jar)$")


def program_of(command: str) -> str:
    """A name for the job: the first program that does more than prepare for, or wrap, another."""
    try:
        words = _words(command[:_WORTH_READING])
    except ValueError:
        words = command[:_WORTH_READING].split()
    steps = [list(step) for between, step in groupby(words, lambda w: not w.strip("();&|")) if not between]
    programs = [
        name
        for step in steps
        if step[0] not in _PREPARES
        for word in step
        if not _NOT_A_PROGRAM.fullmatch(word)
        and not _RUNS_ANOTHER.fullmatch(name := PurePosixPath((word.split() or [""])[0]).name)
    ]
    names = (re.sub(r"[^\w.-]+", "-", _SCRIPT_ENDING.sub("", p)).strip("-.")[:60] for p in programs + words)
    return next(filter(None, names), "job")


def is_cut_short(command: str) -> bool:
    """Whether it ends inside quotes or a substitution, or where `date +` expects its format."""
    try:
        _words(command[:_WORTH_READING])
    except ValueError:
        return len(command) <= _WORTH_READING
    return command.count("$(") > command.count(")") or command.count("`") % 2 == 1 or command.endswith(" +")


def _words(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    return list(lexer)
