import os
import pwd
import threading
from pathlib import Path

import pytest

from orchestration.running import matched_files
from orchestration.running.matched_files import Search
from orchestration.worker.waits import files
from orchestration.worker.waits.files import FileFinder
from tests.support.waiting import wait_until


def paths(search, folder):
    return [str(Path(one.path).relative_to(folder)) for one in search.matches(folder)]


@pytest.fixture
def finder(tmp_path, monkeypatch):
    for name, seconds in {"LOOK_EVERY": 0.02, "STUCK_AFTER": 0.05, "SILENT_AFTER": 0.2}.items():
        monkeypatch.setattr(files, name, seconds)
    finder = FileFinder(tmp_path, lambda: None)
    seen = {}
    finder.latest = lambda key: (seen.update(finder.take_news()), seen.get(key, files.Sighting()))[1]
    yield finder
    for key in range(100):
        finder.forget(key)
    wait_until(lambda: not finder._threads)


def test_what_a_pattern_matches(tmp_path):
    for name in ("in[1]/b.txt", "in[1]/a b.txt", "in[1]/.part.txt", "in[1]/x\ny.txt", "in[1]/old.txt/c.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "in[1]/gone.txt").symlink_to("nowhere")
    assert paths(Search("*.txt", cwd="in[1]"), tmp_path) == ["in[1]/a b.txt", "in[1]/b.txt"]
    assert paths(Search(f"{tmp_path}/**/c.tx?", cwd="/elsewhere"), tmp_path) == ["in[1]/old.txt/c.txt"]
    assert paths(Search("b.TXT", cwd="in[1]"), tmp_path) == []
    with pytest.raises(FileNotFoundError):
        Search("missing/*.txt").matches(tmp_path)


def test_a_tilde_is_the_home_of_the_jobs_user(tmp_path, monkeypatch):
    account = pwd.struct_passwd(("ana", "", 1, 1, "", str(tmp_path), ""))
    monkeypatch.setattr(pwd, "getpwnam", {"ana": account}.__getitem__)
    (tmp_path / "a").touch()
    for search in (Search("~/a", user="ana"), Search("a", cwd="~", user="ana")):
        assert [one.path for one in search.matches(Path("/"))] == [f"{tmp_path}/a"]


def test_the_first_by_name_are_taken_within_the_limits(tmp_path):
    for number in range(1001):
        (tmp_path / f"{number:04}").touch()
        (tmp_path / f"x{number:0200}").touch()
    assert len(Search("0*").matches(tmp_path)) <= len(Search("[01]*").matches(tmp_path)) <= 1000
    assert 99_000 < len("\n".join(one.path for one in Search("x*").matches(tmp_path))) <= 100_000


def test_any_name_survives_being_stored():
    names = ("/in/março 100%.txt", os.fsdecode(b"/in/mar\xe7o"))
    assert "".join(matched_files.encoded(names)).isascii()
    assert matched_files.decoded(matched_files.encoded(names)) == names


def test_a_change_or_a_further_file_begins_the_count_again(finder, tmp_path):
    finder.watch(1, Search("*"), stable_for=3600)
    finder.watch(2, Search("*"), stable_for=0)
    (tmp_path / "a").write_text("half")
    wait_until(lambda: finder.latest(2).is_stable)
    assert finder.latest(1) == ((f"{tmp_path}/a",), False, "", False)
    watch = finder._watches[Search("*")]
    for name in ("a", "b"):
        since = watch.unchanged_since
        (tmp_path / name).write_text("the whole")
        wait_until(lambda: watch.unchanged_since > since)  # noqa: B023
    finder.watch(3, Search("*"), stable_for=0.1)
    wait_until(lambda: finder.latest(3) == ((f"{tmp_path}/a", f"{tmp_path}/b"), True, "", False))


def test_a_folder_that_hangs_holds_up_no_other(finder, tmp_path, monkeypatch):
    answers, matches = threading.Event(), Search.matches

    def hanging(search, folder):
        assert not search.pattern.startswith("share/") or answers.wait(60)
        return matches(search, folder)

    monkeypatch.setattr(Search, "matches", hanging)
    for key in range(50):
        finder.watch(key, Search(f"share/{key}*"), 0)
    finder.watch(50, Search("here"), 0)
    (tmp_path / "here").touch()
    wait_until(lambda: finder.latest(50).is_stable and all(finder.latest(key).is_silent for key in range(50)))
    assert finder._threads < 5
    answers.set()
    wait_until(lambda: all(finder.latest(key).error == "No such file or directory" for key in range(50)))
