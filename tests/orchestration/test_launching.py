"""What a command takes from a worker whose own login would not suit it."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

import pytest

from orchestration.running import process_tree, temporary_files
from orchestration.running.launching import Inheritance, launch
from orchestration.running.output import Output
from orchestration.running.scope import RunScope
from tests.support.engine import job

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a command as another user")


@pytest.fixture
def output_of(engine):
    def run(workers_variables, **keys):
        engine.apply(job("a", **keys))
        engine.run("a")
        scope = RunScope(engine.claim(), "server", "mark", "", Output(1000, ()), lambda names: {})
        inherited = Inheritance(Path("/"), {"PATH": os.defpath, **workers_variables}, 256)
        reading, writing = os.pipe()
        with ExitStack() as cleanup, os.fdopen(reading) as output:
            process = launch(scope, inherited, writing, cleanup)
            os.close(writing)
            process.wait(60)
            return output.read().strip()

    return run


@pytest.mark.parametrize(("env", "shell"), [({}, "/bin/sh"), ({"SHELL": "/bin/bash"}, "/bin/bash")])
def test_shell_names_the_shell_that_runs_it(output_of, env, shell):
    assert output_of({"SHELL": "/usr/sbin/nologin"}, command="printenv SHELL", env=env) == shell


@needs_root
@pytest.mark.parametrize(
    ("user", "mode", "kept"), [("nobody", 0o700, False), ("nobody", 0o1777, True), ("root", 0o700, True)]
)
def test_another_user_gets_the_workers_temporary_folder_only_if_it_is_open(
    output_of, monkeypatch, user, mode, kept
):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(mode)
        monkeypatch.setattr(tempfile, "tempdir", folder)
        script = '#!/bin/sh -e\nmade=$(mktemp); rm "$made"; dirname "$made"'
        assert output_of({"TMPDIR": folder}, command=script, user=user) == (folder if kept else "/tmp")


def test_a_dead_boots_files_go_whatever_its_commands_made_of_them(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    dead, living, never_closed = uuid4(), uuid4(), ExitStack()
    full, pipe, link, kept = (
        temporary_files.private_folder(process_tree.mark(boot, 1), None, never_closed)
        for boot in (dead, dead, dead, living)
    )
    for folder in (full, kept):
        (folder / "result.json").touch()
    pipe.rmdir()
    os.mkfifo(pipe)
    link.rmdir()
    link.symlink_to(kept)

    temporary_files.remove_all(dead)
    assert sorted(tmp_path.rglob("*")) == [kept, kept / "result.json"]
