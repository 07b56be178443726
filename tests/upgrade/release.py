"""The last release, built from this repository's history and installed as users got it."""

import subprocess
from pathlib import Path

from tests.support.janitor import temporary_folder
from tests.support.wheel import build, install

VERSION, COMMIT = "0.1.0", "8dfcd39"
ROOT = Path(__file__).parents[2]


def install_release():
    """The path of its `agenda`. It runs on the libraries of the tests' own environment."""
    archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True)
    assert archive.returncode == 0, f"This needs a clone that has the commit {COMMIT}: {archive.stderr}"
    source = temporary_folder("release")
    subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
    return install(build(source), temporary_folder("installed")) / "agenda"


def path_of_the_tests_alone():
    """A PYTHONPATH for the tests' job modules. The checkout's root would hide the release's code."""
    folder = temporary_folder("job-modules")
    (folder / "tests").symlink_to(ROOT / "tests")
    return folder
