"""Starts a command's process as cron would: in a session of its own, and as its user."""

import os
import pwd
import resource
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from executors.errors import Refused, phrase
from orchestration.running import process_tree, temporary_files
from orchestration.running.scope import RunScope

# These describe the worker's own login, and would mislead a command that runs as someone else.
_OF_A_LOGIN = ("MAIL", "XDG_", "SUDO_", "SSH_", "DBUS_SESSION_BUS_ADDRESS")
# A login may have a private one, as libpam-tmpdir makes.
_TEMPORARY_FOLDERS = ("TMPDIR", "TMP", "TEMP", "TEMPDIR")
_SETPRIV = shutil.which("setpriv", path=os.defpath)


class Inheritance(NamedTuple):
    """What commands take from the worker. It is noted at the start, before any job could change it."""

    folder: Path
    environment: Mapping[str, str]
    # The soft limit on open files.
    open_files: int


def launch(
    scope: RunScope, inherited: Inheritance, output_pipe: int, cleanup: ExitStack
) -> subprocess.Popen[bytes]:
    """May block, on a slow directory service or file system. Close `cleanup` once the command has ended."""
    options = scope.run.options
    own = scope.with_secrets(options.get("env", {}))
    account = _account(options.get("user"))
    other = account if account and account.pw_uid != os.geteuid() else None
    # As under cron. The worker's own SHELL may be `nologin`, with which `flock -c` and the like would fail.
    own = {"SHELL": "/bin/sh", **own}
    environment = {**_environment_of(account, inherited.environment), **own, **_about(scope)}
    if scope.run.parent_id:
        scope.result_file = temporary_files.private_folder(scope.mark, other, cleanup) / "result.json"
        environment["JOB_RESULT"] = str(scope.result_file)
    folder = _folder(options.get("cwd", ""), environment)
    command = _command(scope, own["SHELL"], other, cleanup)

    # A shell does first what Popen cannot do without a slow fork, or would do before it changes user.
    first = []
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] != inherited.open_files:
        first.append(f"ulimit -S -n {inherited.open_files}")
    if other:
        os.fchown(output_pipe, other.pw_uid, other.pw_gid)  # Or it could not open /dev/stdout.
        first.append(_change_folder(options.get("cwd", ""), folder, inherited.folder))
    if first:
        command = ["/bin/sh", "-c", "; ".join([*first, 'exec "$@"']), "sh", *command]
    prefix, identity = _becoming(other) if other else ([], {})
    with ExitStack() as started:
        return subprocess.Popen(
            [*prefix, *command],
            stdin=temporary_files.standard_input(options["stdin"], other, started)
            if options.get("stdin")
            else subprocess.DEVNULL,
            stdout=output_pipe,
            stderr=output_pipe,
            cwd=str(inherited.folder if other else inherited.folder / folder),
            env=environment,
            start_new_session=True,
            **identity,
        )


def discard_the_rest(pipe: int, mark: str) -> subprocess.Popen[bytes] | None:
    """Starts a reader for a background child, which would die at its next write if its pipe had none."""
    os.set_blocking(pipe, True)
    quiet = subprocess.DEVNULL
    environment = {process_tree.VARIABLE: mark, "PATH": os.defpath}
    with suppress(OSError):
        return subprocess.Popen(
            ["cat"], stdin=pipe, stdout=quiet, stderr=quiet, cwd="/", env=environment, start_new_session=True
        )
    return None


def _account(user: str | None) -> pwd.struct_passwd | None:
    if not user:
        return None
    try:
        account = pwd.getpwnam(user)
    except KeyError:
        raise Refused(phrase("this server has no user {user!r}.", user=user)) from None
    if os.geteuid() not in (0, account.pw_uid):
        raise Refused(phrase("only a worker that runs as root can run a command as {user!r}.", user=user))
    return account


def _becoming(account: pwd.struct_passwd) -> tuple[list[str], dict[str, Any]]:
    """A prefix for the command, or else Popen's arguments. With those it must fork, which is far slower."""
    user, group, groups = account.pw_uid, account.pw_gid, os.getgrouplist(account.pw_name, account.pw_gid)
    if _SETPRIV and Path(_SETPRIV).resolve().name != "busybox":  # BusyBox's has none of these options.
        return [_SETPRIV, f"--reuid={user}", f"--regid={group}", f"--groups={','.join(map(str, groups))}"], {}
    return [], {"user": user, "group": group, "extra_groups": groups}


def _environment_of(account: pwd.struct_passwd | None, inherited: Mapping[str, str]) -> Mapping[str, str]:
    if account is None:
        return inherited
    if account.pw_uid != os.geteuid():
        inherited = {
            name: value
            for name, value in inherited.items()
            if not name.startswith(_OF_A_LOGIN)
            and (name not in _TEMPORARY_FOLDERS or temporary_files.is_open_to_all(value))
        }
    return {**inherited, "HOME": account.pw_dir, "USER": account.pw_name, "LOGNAME": account.pw_name}


def _about(scope: RunScope) -> Mapping[str, str]:
    run = scope.run
    return {
        "JOB_NAME": run.job_name,
        "JOB_COMPANY": run.company,
        "JOB_EXECUTION_ID": str(run.id),
        "JOB_SCHEDULED_AT": run.scheduled_at.isoformat(),
        "JOB_ATTEMPT": str(run.attempt),
        "JOB_EXECUTOR": scope.executor,
        **({"JOB_FILES": "\n".join(files)} if (files := run.files) else {}),
        process_tree.VARIABLE: scope.mark,
        **({"TRACEPARENT": scope.traceparent} if scope.traceparent else {}),
    }


def _folder(written: str, environment: Mapping[str, str]) -> str:
    if written != "~" and not written.startswith("~/"):
        return written
    home = environment.get("HOME") or str(Path.home())
    # Accounts such as `nobody` have no home folder, and cron runs their commands all the same.
    return "/" if written == "~" and not os.path.isdir(home) else home + written[1:]  # noqa: PTH112


def _change_folder(written: str, folder: str, workers_folder: Path) -> str:
    """The shell's line that enters the folder with the user's own rights."""
    if not written:  # The worker's folder may be closed to that user.
        return "[ -x . ] || cd 2>/dev/null || cd /"
    with suppress(PermissionError):  # On a network share, the user may see what root cannot.
        os.stat(str(workers_folder / folder))  # noqa: PTH116
    otherwise = "2>/dev/null || cd /" if written == "~" else "|| exit"
    return f"cd -P -- {shlex.quote(str(workers_folder / folder))} {otherwise}"


def _command(scope: RunScope, shell: str, owner: temporary_files.Owner, cleanup: ExitStack) -> list[str]:
    text = scope.run.target
    if not text.lstrip().startswith("#!"):
        return [shell, "-c", text]
    # The line is read as Linux reads it. The file is not executed itself, since /tmp may forbid that.
    text = text.lstrip()
    interpreter = text[2:].partition("\n")[0].strip().split(maxsplit=1)
    if not interpreter:
        raise Refused(phrase("its #! line names no interpreter."))
    return [*interpreter, temporary_files.script(text, scope.mark, owner, cleanup)]
