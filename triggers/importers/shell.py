"""What can be told from a shell command without running it."""

import re
import shlex
from pathlib import PurePosixPath

# Enough to find the program in, and shlex is slow on more.
WORTH_READING = 2000


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


KEYWORDS = _set("{ } ! if then else elif fi do done while until esac")
# They prepare for the work, or decide whether it is done.
BUILTINS = _set(
    "cd pushd sleep test [ [[ . source export set unset umask ulimit command type hash which expr for case "
    "exit true false : wait trap pgrep pidof mountpoint on_ac_power"
)
# They are the work only where nothing else is.
SMALL_TOOLS = _set("echo printf date mkdir touch cat grep tee logger mail ping")
# They run the command, script or task that follows.
WRAPPERS = _set(
    "flock setlock nice ionice timeout nohup setsid env exec eval chronic cronic run-one sudo doas su "
    "runuser time chroot chrt taskset stdbuf ssh systemd-cat run-parts sh bash zsh dash ksh bundle poetry "
    "pipenv uv npx manage.py artisan django-admin"
)
INTERPRETERS = _set("python php perl ruby node java Rscript")
WITH_SUBCOMMANDS = _set(
    "apt apt-get aws borg certbot composer console docker docker-compose drush git kubectl npm occ podman "
    "rails rake rclone restic service snap supervisorctl systemctl wp yarn"
)
SCRIPT_ENDING = re.compile(r"\.(?:sh|bash|py|php|pl|rb|js|jar|R)$")


def program_in(word: str) -> str:
    """Without its folder or version: python for /usr/bin/python3.11."""
    name = PurePosixPath(word).name
    return unnumbered if (unnumbered := name.rstrip("0123456789.")) in INTERPRETERS else name


def is_script(word: str) -> bool:
    return "/" in word or bool(SCRIPT_ENDING.search(word))


def words_of(command: str) -> list[str]:
    """Operators such as && are words too. With a quote left open, it is split at spaces."""
    try:
        return _words(command)
    except ValueError:
        return command.split()


def is_cut_short(command: str) -> bool:
    """Whether it ends inside quotes or a substitution, or where `date +` expects its format."""
    try:
        _words(command[:WORTH_READING])
    except ValueError:
        return len(command) <= WORTH_READING
    return command.count("$(") > command.count(")") or command.count("`") % 2 == 1 or command.endswith(" +")


def _words(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    return list(lexer)
