from dataclasses import replace
from datetime import datetime

import pytest

from executors.errors import Refused
from tests.triggers.importers.reading import (
    EXPECTED,
    HERE,
    SAMPLES,
    data_map,
    elements,
    job_of,
    only,
    quartz_file,
    quartz_job,
    quartz_trigger,
    revealed,
    summary,
)
from triggers.importers.java_zones import iana_name
from triggers.importers.quartz import NATIVE_JOB, read_quartz
from triggers.specs import CalendarSpec

SAMPLE = (SAMPLES / "quartz_jobs_legado.xml").read_bytes()
TEXT = SAMPLE.decode("iso-8859-1")
MAPPED = replace(HERE, knows=lambda kind, target: True)
VERDICTS = {"import": "imported", "import_disabled": "paused", "rejected": "refused"}
CAUSES = {
    "calendar_not_in_file": "'feriados' are not in the file",
    "never_fires": "in the past",
    "unknown_timezone": "such as America/Sao_Paulo",
    "reboot": "when Quartz loads the file",
    "unknown_job": "not defined in this file",
}


def read(*parts, to=MAPPED, **options):
    return read_quartz(quartz_file(*parts, **options), to)


def one_trigger(kind="cron", to=MAPPED, **children):
    return read(quartz_job(), quartz_trigger(kind, **children), to=to).entries[0]


def test_the_sample_gives_its_expected_triggers_once_its_classes_have_handlers():
    expected = EXPECTED["quartz_jobs_legado.xml"]["triggers"]
    for entry, wanted in zip(read_quartz(SAMPLE, MAPPED).entries, expected, strict=True):
        assert (entry.source, entry.verdict) == (wanted["trigger"], VERDICTS[wanted["status"]])
        if "reason_code" in wanted:
            assert CAUSES[wanted["reason_code"]] in entry.reason
        if "next_3_utc" in wanted:
            assert list(entry.upcoming) == list(map(datetime.fromisoformat, wanted["next_3_utc"]))
            assert entry.trigger.timezone == wanted["iana_timezone"]
        if entry.candidate and wanted["type"] == "simple":
            every = entry.trigger.every
            assert (every.total_seconds(), entry.trigger.start.isoformat()) == (900, wanted["start"])
            assert (entry.trigger.end - entry.trigger.start) / every + 1 == wanted["total_fires"]


def test_the_sample_gives_its_expected_jobs():
    reading = read_quartz(SAMPLE, HERE)
    found = {entry.candidate.spec.name: entry for entry in reading.entries if entry.candidate}
    for (name, entry), wanted in zip(found.items(), EXPECTED["quartz_jobs_legado.xml"]["jobs"], strict=True):
        assert name == wanted["job"].removeprefix("DEFAULT.")
        if wanted["status"] == "needs_mapping":
            assert (entry.verdict, job_of(entry)["python"]) == ("paused", wanted["job_class"])
            assert f'@job("{wanted["job_class"]}")' in entry.reason
            assert revealed(entry, "params") == wanted["data"]
        else:
            assert (entry.verdict, job_of(entry)["command"]) == ("imported", wanted["command"])
    assert "valor-ficticio" not in repr(reading)
    assert "<volatility>" in reading.notes[0]


@pytest.mark.parametrize(
    ("data", "encoding"),
    [
        (TEXT.replace("ISO-8859-1", "UTF-8").encode("utf-8-sig"), None),
        (TEXT.replace("ISO-8859-1", "UTF-16").encode("utf-16"), None),
        (f"\n  {TEXT}".encode(), None),
        (TEXT.encode("utf-16"), "utf-16"),
        (TEXT.replace("<name>", "<name>\n ").replace("\r\n", "\n").encode("cp1252"), "cp1252"),
    ],
    ids=["bom", "utf-16", "pasted", "wrongly declared", "indented"],
)
def test_a_file_as_another_editor_saves_it_gives_the_same(data, encoding):
    assert summary(read_quartz(data, HERE, encoding=encoding)) == summary(read_quartz(SAMPLE, HERE))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not well-formed"),
        (SAMPLE[:900], "line 2[0-9]"),
        (b"<a>\xe7</a>", "--encoding"),
        (b'<?xml version="1.0" encoding="klingon"?><a>\xe7</a>', "--encoding"),
        (b"<beans><job/></beans>", "starts with <beans>"),
        (b'<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>', "DOCTYPE"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_whole(data, cause):
    with pytest.raises(Refused, match=cause):
        read_quartz(data, HERE)


def test_an_external_entity_is_never_read(tmp_path):
    (private := tmp_path / "private").write_text("report")
    doctype = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{private.as_uri()}">]>'.encode()
    with pytest.raises(Refused, match="DOCTYPE"):
        read_quartz(doctype + quartz_file(quartz_job("&e;")), HERE)


@pytest.mark.parametrize(
    ("java", "iana"),
    [
        ("GMT-3", "Etc/GMT+3"),
        ("GMT-0300", "Etc/GMT+3"),
        ("GMT+10", "Etc/GMT-10"),
        ("GMT+530", "Asia/Kolkata"),
        ("GMT-00:00", "UTC"),
        ("BET", "America/Sao_Paulo"),
        ("PST", "America/Los_Angeles"),
        ("EST", "Etc/GMT+5"),
        ("US/Eastern", "America/New_York"),
        ("Europe/Bratislava", "Europe/Bratislava"),
        ("UTC", "UTC"),
    ],
)
def test_zones_in_javas_spellings(java, iana):
    assert iana_name(java) == iana


@pytest.mark.parametrize("typed", ["BRT", "UTC-3", "america/sao_paulo", "GMT+01:17", "GMT-13"])
def test_zones_with_no_sure_meaning_are_refused(typed):
    assert typed in one_trigger(time_zone=typed).reason


@pytest.mark.parametrize(
    ("kind", "instruction", "misfire"),
    [
        ("cron", "SMART_POLICY", "run_once"),
        ("cron", "DO_NOTHING", "skip"),
        ("cron", "IGNORE_MISFIRE_POLICY", "run_all"),
        ("simple", "SMART_POLICY", "skip"),
        ("simple", "FIRE_NOW", "run_once"),
        ("simple", "RESCHEDULE_NEXT_WITH_EXISTING_COUNT", "skip"),
    ],
)
def test_misfire_instructions(kind, instruction, misfire):
    named = f"MISFIRE_INSTRUCTION_{instruction}"
    entry = one_trigger(kind, misfire_instruction=named, repeat_count=-1, repeat_interval=60_000)
    assert entry.trigger.misfire == misfire


@pytest.mark.parametrize(
    ("kind", "children", "fires"),
    [
        ("simple", {"repeat_count": 0}, ["01T05:00"]),
        ("simple", {"repeat_count": 1, "repeat_interval": 60_000}, ["01T05:00", "01T05:01"]),
        (
            "simple",
            {"repeat_count": 10**17, "repeat_interval": 60_000, "end_time": "2030-01-01T05:01:30"},
            ["01T05:00", "01T05:01"],
        ),
        (
            "calendar_interval",
            {"repeat_interval": 5, "repeat_interval_unit": "HOUR"},
            ["01T05:00", "01T10:00", "01T15:00"],
        ),
        ("cron", {"end_time": "2030-01-02T09:00:00Z"}, ["01T06:00", "02T06:00"]),
        ("cron", {"end_time": "9999-12-31T23:59:59"}, ["01T06:00", "02T06:00", "03T06:00"]),
        # The start has no offset, so it is the server's 05:00, which is past 06:00 in this zone.
        ("cron", {"time_zone": "GMT-1"}, ["02T06:00", "03T06:00", "04T06:00"]),
    ],
)
def test_start_end_and_count(kind, children, fires):
    entry = one_trigger(kind, start_time="2030-01-01T05:00:00", **children)
    assert [f"{fire:%Y-%m-%dT%H:%M}" for fire in entry.upcoming] == [f"2030-01-{fire}" for fire in fires]


@pytest.mark.parametrize(
    ("kind", "children", "cause"),
    [
        ("cron", {"cron_expression": "0 6 * * *"}, "6 or 7 fields"),
        ("cron", {"cron_expression": "0 0 6 1 JAN/3 ?"}, "ignores a step"),
        ("cron", {"end_time": "2020-01-01T00:00:00"}, "It ends at"),
        ("cron", {"start_time": "01/02/2030"}, "<start-time> has"),
        ("cron", {"start_time": "0001-01-01T00:00:00Z"}, "year must be"),
        ("cron", {"misfire_instruction": "PANIC"}, "no misfire instruction"),
        ("cron", {"job_group": "OTHER"}, "OTHER.report is not defined"),
        ("simple", {"repeat_count": -1, "repeat_interval": 500}, "too short"),
        ("simple", {"repeat_count": -1, "repeat_interval": "${period}"}, "whole number"),
        ("simple", {"repeat_count": 2, "repeat_interval": 5000, "start_time_seconds_in_future": 9}, "loads"),
        ("simple", {"start_time": "2020-01-01T00:00:00"}, "in the past"),
        ("calendar_interval", {"repeat_interval": 2, "repeat_interval_unit": "MONTH"}, "months"),
        ("lunar", {}, "not a kind of trigger"),
    ],
)
def test_triggers_that_are_refused(kind, children, cause):
    entry = one_trigger(kind, **children)
    assert entry.verdict == "refused"
    assert cause in entry.reason


def test_a_calendar_that_the_company_has_is_used():
    known = replace(MAPPED, calendars={"feriados": CalendarSpec(country="BR")})
    entry = one_trigger(calendar_name="feriados", to=known)
    assert (entry.verdict, entry.trigger.calendar) == ("imported", "feriados")
    assert [fire.day for fire in entry.upcoming] == [4, 5, 6]


def test_recovery_descriptions_and_data_maps():
    job = quartz_job(description="Sales", recover="true", job_data_map=data_map(region="all", password="a"))
    trigger = quartz_trigger(description="South", priority=9, job_data_map=data_map(region="s", password="b"))
    entry = only(read(job, trigger))
    assert job_of(entry)["rerun_if_lost"]
    assert job_of(entry)["description"] == "Sales\nt: South"
    assert revealed(entry, "params") == {"region": "all", "password": "a"}
    assert entry.trigger.params == {"region": "s", "password": {"secret": "password-2"}}
    assert entry.candidate.secrets["password-2"] == "b"
    assert "<priority>" in entry.reason


def test_a_trigger_that_changes_a_native_command_gets_its_own_job():
    reading = read(
        quartz_job("copy", NATIVE_JOB, job_data_map=data_map(command="cp.sh", parameters="a")),
        quartz_trigger(name="usual", job_name="copy"),
        quartz_trigger(name="other", job_name="copy", job_data_map=data_map(parameters="b")),
    )
    jobs = [(job["name"], job["command"], len(job["triggers"])) for job in map(job_of, reading.entries)]
    assert jobs == [("copy", "cp.sh a", 1), ("copy.other", "cp.sh b", 1)]


def test_a_job_without_triggers_is_an_entry_too():
    kept, empty = read(quartz_job(), quartz_job("empty", NATIVE_JOB)).entries
    assert (kept.source, kept.verdict, kept.upcoming) == ("DEFAULT.report", "imported", ())
    assert "has no `command`" in empty.reason


def test_of_two_triggers_with_one_key_the_later_counts():
    reading = read(quartz_job(), quartz_trigger(), quartz_trigger(), quartz_trigger(group="G"))
    assert [entry.verdict for entry in reading.entries] == ["refused", "imported", "imported"]


def test_delete_commands_are_reported():
    commands = elements(delete_jobs_in_group="*", delete_trigger=elements(name="old", group="G"))
    notes = read(before=elements(pre_processing_commands=commands)).notes
    assert [note.partition(" is not carried out")[0] for note in notes] == [
        "<delete-jobs-in-group> *",
        "<delete-trigger> G.old",
    ]


@pytest.mark.parametrize(
    ("name", "handler", "cron"),
    [
        ("quartz-1.5", "com.example.Report", "0 0 7 ? * *"),
        ("quartz-net", "Shop.Report", "0 0 7 ? * *"),
        ("glued-year", "com.example.Mail", "0 0/10 * * * ?"),
    ],
)
def test_older_dotnet_and_sloppy_files_give_their_job(name, handler, cron):
    entry = only(read_quartz((SAMPLES / f"{name}.xml").read_bytes(), HERE))
    assert (entry.verdict, job_of(entry)["python"], entry.trigger.cron) == ("paused", handler, cron)
    assert entry.reason.startswith("It needs a handler")


@pytest.mark.parametrize(
    ("typed", "read_as"),
    [
        ("0/0 0/0 * * * ?", "0 0 * * * ?"),
        ("0 */0 5-9/0,12 * * ?", "0 * 5,12 * * ?"),
        ("0 0 6 ?* * MON", "0 0 6 ? * MON"),
    ],
)
def test_a_slip_is_read_as_quartz_read_it(typed, read_as):
    entry = one_trigger(cron_expression=typed)
    assert entry.trigger.cron == read_as
    assert f"Quartz read {typed!r} as {read_as!r}" in entry.reason


def dotnet(job_type, trigger):
    detail = f"<name>a</name><group>G</group><job-type>{job_type}</job-type><durable>true</durable>"
    detail += f"<job-data-map>{data_map(command='run.bat')}</job-data-map>"
    job = f"<job><job-detail>{detail}</job-detail><trigger>{trigger}</trigger></job>"
    return read_quartz(
        f'<quartz xmlns="http://quartznet.sourceforge.net/JobSchedulingData">{job}</quartz>'.encode(), MAPPED
    )


def test_quartz_nets_own_spellings():
    trigger = (
        "<cron><name>t</name><misfire-instruction>DoNothing</misfire-instruction>"
        "<cron-expression>0 0 6 * * ?</cron-expression>"
        "<time-zone>E. South America Standard Time</time-zone></cron>"
    )
    entry = only(dotnet("Shop.Report, Shop, Version=1.0.0.0", trigger))
    assert (entry.verdict, entry.reason, job_of(entry)["python"]) == ("imported", "", "Shop.Report")
    assert (entry.trigger.misfire, entry.trigger.timezone) == ("skip", "America/Sao_Paulo")


def test_quartz_nets_native_job_waits_to_be_checked():
    trigger = (
        "<simple><name>t</name><repeat-count>RepeatIndefinitely</repeat-count>"
        "<repeat-interval>60000</repeat-interval></simple>"
    )
    entry = only(dotnet("Quartz.Job.NativeJob, Quartz", trigger))
    assert (entry.verdict, job_of(entry)["command"], entry.trigger.every.seconds) == ("paused", "run.bat", 60)
