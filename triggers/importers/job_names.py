"""A name for a crontab's job, from its command: the program that does the work."""

import re
from collections.abc import Iterator, Mapping
from enum import IntEnum
from itertools import groupby
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from triggers.importers import shell

_LONGEST = 60
_DEEPEST = 3
# These wrappers take one argument of their own before the command.
_TAKES_AN_ARGUMENT = {"flock", "setlock", "chroot", "su", "runuser", "ssh", "taskset", "chrt"}
# Options of wrappers and interpreters whose value is the next word.
_OPTIONS_WITH_A_VALUE = {
    "sudo": "-u -g", "doas": "-u", "nice": "-n", "ionice": "-c -n", "flock": "-w -E --timeout",
    "timeout": "-s -k", "env": "-u -C", "su": "-s -g", "runuser": "-u -s -g", "ssh": "-i -p -o -l",
    "php": "-d -c", "java": "-cp -classpath", "python": "-W -X", "perl": "-I", "systemd-cat": "-t -p",
    "docker": "-u -w -e -v -f -p --user --name --env --network --file", "systemctl": "-s",
}  # fmt: skip
_INLINE_CODE = re.compile(r"-[a-z]*[eEcr]")
_SUBSTITUTION = re.compile(r"\$\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|`[^`]*`|\$\[[^]]*\]")
_REDIRECTION = re.compile(r"[0-9]?(?:&?>>?&?|<)\s*[^\s;&|()'\"]+")
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
_NOT_A_PROGRAM = re.compile(r"-.*|\w+=.*|[0-9][0-9.]*[smhd]?|.*\.(?:lock|lck|pid)|.*/locks?/.*|", re.DOTALL)
_SUBCOMMAND = re.compile(r"[a-z][a-z:_-]{1,30}")


class _Role(IntEnum):
    """Of several programs in one command, the first with the highest role names the job."""

    PREPARES = 0
    ASSISTS = 1
    WORKS = 2


def name_for(command: str, env: Mapping[str, object]) -> str:
    """`env` has the crontab's variables. Only those that hold a path are read, so no password is."""
    paths = {name: value for name, value in env.items() if isinstance(value, str) and value.startswith("/")}
    named = [(role, cleaned) for role, name in _programs(command, paths, 0) if (cleaned := _cleaned(name))]
    return max(named, key=lambda one: one[0])[1] if named else "job"


def _programs(command: str, paths: Mapping[str, str], depth: int) -> Iterator[tuple[_Role, str]]:
    words = shell.words_of(_REDIRECTION.sub(" ", _SUBSTITUTION.sub("$_", command[: shell.WORTH_READING])))
    for is_operator, step in groupby(words, lambda word: bool(word) and not word.strip("();&|")):
        if not is_operator:
            yield from _in_step(list(step), paths, depth)


def _in_step(words: list[str], paths: Mapping[str, str], depth: int) -> Iterator[tuple[_Role, str]]:
    """Steps over wrappers, as in `nice -n 5 php artisan queue:work`, to what they run."""
    wrapper, own_arguments, unread = "", 0, dict(paths)
    while words:
        word, *words = words
        program = shell.program_in(word)
        if word in _OPTIONS_WITH_A_VALUE.get(wrapper, "").split():
            own_arguments -= wrapper == "runuser" and word == "-u"
            words = words[1:]
        elif wrapper in shell.INTERPRETERS and wrapper != "java" and _INLINE_CODE.fullmatch(word):
            return
        elif own_arguments > 0 and not word.startswith("-"):
            own_arguments -= 1
        elif _NOT_A_PROGRAM.fullmatch(word) or word in shell.KEYWORDS:
            continue
        elif wrapper and re.search(r"\s", word) and depth < _DEEPEST:
            yield from _programs(word, paths, depth + 1)
            return
        elif variable := _VARIABLE.fullmatch(word):
            # A variable holds a program, or a wrapper for the script that follows.
            value = unread.pop(variable[1], "")
            if value and not any(map(shell.is_script, words[:1])):
                words = [*value.split(), *words]
            yield _Role.ASSISTS, variable[1].lower().strip("_")
        elif program in shell.WRAPPERS or program in shell.INTERPRETERS:
            wrapper, own_arguments = program, int(program in _TAKES_AN_ARGUMENT)
            yield _Role.ASSISTS if program in shell.INTERPRETERS else _Role.PREPARES, program
        elif program == "docker" and (start := _after(words, ("exec", "run"))):
            wrapper, own_arguments, words = program, 1, words[start:]
            yield _Role.ASSISTS, program
        elif wrapper in ("bundle", "poetry", "uv", "pipenv") and word in ("exec", "run"):
            continue
        else:
            yield _named(word, words)
            return


def _after(words: list[str], wanted: tuple[str, ...]) -> int:
    return next((place for place, word in enumerate(words, 1) if word in wanted), 0)


def _named(word: str, arguments: list[str]) -> tuple[_Role, str]:
    program = PurePosixPath(word).name or word
    if program in shell.BUILTINS:
        return _Role.PREPARES, program
    if program in shell.SMALL_TOOLS:
        return _Role.ASSISTS, program
    if program in ("curl", "wget"):
        # The host only: a URL's path is often its password.
        return _Role.WORKS, f"{program}-{_host_in(arguments)}"
    if program == "find" and arguments and "$" not in (folder := PurePosixPath(arguments[0]).name):
        return _Role.WORKS, f"find-{folder}"
    if program in shell.WITH_SUBCOMMANDS:
        subcommands = [word for word in arguments[:3] if _SUBCOMMAND.fullmatch(word)]
        return _Role.WORKS, "-".join([program, *subcommands[:2]])
    return _Role.WORKS, shell.SCRIPT_ENDING.sub("", program)


def _host_in(arguments: list[str]) -> str:
    urls = (word for word in arguments if re.match("https?://[^@]*$", word))
    try:
        return urlsplit(next(urls, "")).hostname or ""
    except ValueError:
        return ""


def _cleaned(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name)[:_LONGEST].strip("-.")
