"""Agenda as users get it: a wheel, installed outside the checkout. Ask for the fixture `installed`."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.janitor import temporary_folder
from tests.support.once import made_once, shared_folder


@pytest.fixture(scope="session")
def wheel(pytestconfig):
    """The wheel's path."""
    [built] = made_once("wheel", lambda folder: shutil.move(build(pytestconfig.rootpath), folder)).iterdir()
    return built


@pytest.fixture(scope="session")
def installed(wheel):
    """The bin folder of an environment with the wheel and only what it requires, and no checkout.

    To run a site from it: `site.program = installed / "agenda"`.
    """
    folder = shared_folder() / "environment"  # Its scripts name their folder, so it cannot be moved.
    made_once("installed", lambda _: install(wheel, folder))
    return folder / "bin"


def build(source):
    folder = temporary_folder("wheel")
    _python("-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=source)
    (built,) = folder.iterdir()
    return built


def install(wheel, folder):
    venv.create(folder, symlinks=True)
    python = folder / "bin/python"
    _python("-m", "uv", "pip", "install", "--offline", "--no-cache", "--no-deps", "--python", python, wheel)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (agenda,) = metadata.distributions(path=[str(packages)])
    _link(_required_by(agenda), packages)
    return python.parent


@pytest.fixture(scope="session")
def project_tools(installed):
    """A folder for PYTHONPATH with what a project installs beside the wheel: `[testing]` and Sentry."""
    packages = sysconfig.get_path("purelib", "venv", {"base": installed.parent})
    (agenda,) = metadata.distributions(name="agenda-scheduler", path=[packages])
    sentry, folder = metadata.distribution("sentry-sdk"), temporary_folder("tools")
    tools = [sentry, *_required_by(sentry), *_required_by(agenda, "testing")]
    _link([one for one in tools if not list(metadata.distributions(name=one.name, path=[packages]))], folder)
    return folder


def _link(distributions, packages):
    """From the tests' own environment, which costs no download."""
    for required in distributions:
        for top in {file.parts[0] for file in required.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(required.locate_file(top))


def _required_by(root, extra=""):
    found, waiting = {}, [(root, extra)]
    while waiting:
        distribution, extra = waiting.pop()
        for requirement in map(Requirement, distribution.requires or []):
            if requirement.marker is None or requirement.marker.evaluate({"extra": extra}):
                for wanted in ("", *requirement.extras):
                    if (key := (requirement.name, wanted)) not in found:
                        found[key] = metadata.distribution(requirement.name)
                        waiting.append((found[key], wanted))
    return found.values()


def _python(*args, cwd=None):
    done = subprocess.run([sys.executable, *args], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
