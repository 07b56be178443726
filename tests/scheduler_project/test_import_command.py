import json

import pytest
from click.testing import CliRunner

from scheduler_project.cli import main
from tests.triggers.importers.reading import SAMPLES
from triggers.models import Job

pytestmark = pytest.mark.django_db


def agenda_import(*args, input=None):
    return CliRunner().invoke(main, ["import", *map(str, args)], input=input)


def test_json_is_alone_on_standard_output():
    done = agenda_import("quartz", SAMPLES / "quartz_jobs_legado.xml", "--json", "--dry-run")
    entries = json.loads(done.stdout)
    assert (done.exit_code, len(entries)) == (0, 8)
    assert entries[0].keys() == {"source", "verdict", "reason", "job", "next_fires", "action", "text"}
    assert entries[0]["next_fires"][0].endswith("T06:00:00-03:00")
    assert "<volatility>" in done.stderr
    assert "Dry run, nothing saved. Would be: 1 imported, 3 paused, 4 refused." in done.stderr
    assert "valor-ficticio" not in done.output
    assert not Job.objects.exists()


def test_a_piped_crontab_gets_a_verdict_a_line():
    piped = "0 6 1 1 * root report\n@reboot root listen\n@\x1b[2J root clear\n"
    done = agenda_import("crontab", "--system", "--timezone", "asia/tokyo", input=piped)
    lines = done.stdout.splitlines()
    assert lines[0] == "imported  line 1 -> report"
    assert lines[1].count("-01-01T06:00:00+09:00") == 3
    assert lines[2] == "refused   line 2"
    assert lines[-1] == "1 imported, 0 paused, 2 refused."
    assert "\x1b" not in done.output
    assert Job.objects.get().options["user"] == "root"


def test_a_file_that_is_not_utf_8_names_the_option():
    path = SAMPLES / "relatorios_crlf.crontab"
    refused = agenda_import("crontab", path)
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert "not UTF-8 text (line 1). Name its encoding with --encoding" in refused.stderr
    assert agenda_import("crontab", path, "--encoding", "cp1252").exit_code == 0


def test_a_file_is_known_again_by_its_path(tmp_path, monkeypatch):
    (path := tmp_path / "app.crontab").write_text("0 1 * * * sync")
    agenda_import("crontab", path)
    path.write_text("0 2 * * * sync")
    monkeypatch.chdir(tmp_path)
    assert "It updates sync: triggers.cron." in agenda_import("crontab", path.name).stdout


def test_no_file_and_an_empty_pipe_is_a_mistake():
    done = agenda_import("crontab", input="")
    assert done.exit_code == 1
    assert done.stderr == "Error: Standard input is empty. Give the crontab file to import.\n"


def test_a_dry_run_shows_how_each_entry_is_read():
    piped = "0 6 * * * shop mysqldump -phunter2 db | curl -u 'app:hunter2' https://a:hunter2@h.example/\n"
    done = agenda_import("crontab", "--system", "--dry-run", "--timezone", "GMT-3", input=piped)
    assert [line.strip() for line in done.stdout.splitlines()[:4]] == [
        "imported  line 1 -> mysqldump",
        "Schedule: 0 6 * * *",
        "Zone: Etc/GMT+3 = UTC-03:00",
        "User: shop",
    ]
    assert "Command: mysqldump -p*** db | curl" in done.stdout
    assert "hunter2" not in done.output
