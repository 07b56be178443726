import json
import tracemalloc
from contextlib import suppress
from random import Random

import pytest

from triggers import jobfile
from triggers.jobfile.reading import LARGEST_FILE
from triggers.specs import Invalid, JobSpec, TriggerSpec
from triggers.specs.times import instant

SAMPLE = """\
semaphores: {erp: 2}
calendars:
  no: {country: NO, closed: [2027-01-25]}
jobs:
  - name: relatório
    command: |
      echo one
      echo two
    overlap: queue
    triggers:
      - {business_day: 5, time: 18:30, calendar: no}
"""


def read(content):
    return jobfile.read(content).document


def one_job(keys):
    return read(f"jobs:\n- name: a\n  {keys}\n").jobs[0]


def refusal(content):
    with pytest.raises(Invalid) as caught:
        read(content)
    return str(caught.value)


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        "\ufeff" + SAMPLE.replace("\n", "\r\n"),
        f"%YAML 1.2\n---\n{SAMPLE}---\n",
        SAMPLE.replace("ó", "o\u0301"),
        SAMPLE.replace("overlap: queue", "Overlap:  QUEUE ").replace("business_day", "Business-Day"),
        SAMPLE.replace("overlap: queue", "overlap: queue\n    timeout:\n    env: ~"),
        json.dumps(read(SAMPLE).as_data(), indent="\t"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(saved):
    assert read(saved) == read(SAMPLE)


def test_text_is_taken_as_it_was_typed():
    job = one_job("command: true\n  env: {A: 007, B: 1.10, C: True, D: 0x1F, E: null, F: , G: 1e3}")
    assert job.command == "true"
    assert job.env == {"A": "007", "B": "1.10", "C": "True", "D": "0x1F", "E": "null", "F": "", "G": "1e3"}


def test_parameters_follow_yaml_1_2():
    params = one_job(
        "python: f\n  params: {a: no, b: 18:30, c: 010, d: 1e3, e: 2027-01-25, f: ~, g: '1'}"
    ).params
    assert params == {"a": "no", "b": "18:30", "c": 10, "d": 1000.0, "e": "2027-01-25", "f": None, "g": "1"}


def test_anchors_share_keys_between_jobs():
    first, second = read("jobs:\n- &base {name: a, command: x, timeout: 5}\n- {<<: *base, name: b}").jobs
    assert second == first.model_copy(update={"name": "b"})


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("comand: x", "line 3, jobs[0].comand: Unknown key 'comand'. Did you mean 'command'?"),
        (
            "command: x\n  cron: '* * * * *'",
            "line 4, jobs[0].cron: Unknown key 'cron'. It belongs in a trigger",
        ),
        ("description: x", "line 2, jobs[0]: The job 'a' needs one of"),
        ("command: x\n  python: y", "line 4, jobs[0].python: A job runs one thing"),
        ("command: x\n  command: y", "line 4: The key 'command' is already on line 3"),
        ("command: x\n  Command: y", "line 4, jobs[0].Command: 'command' is given twice"),
        ("command:\xa0x\n  timeout: 5", "line 3: This line has a no-break space"),
        ("command: x\n  env: {A:b}", "line 4: A key and its value have run together"),
        ("// note\n  command: x", "line 3: A comment starts with #"),
        ("command: x\n```", "Markdown fence"),
        ("command: ' '", "The command is empty"),
        ("command: [ls, -l]", "Expected one value"),
        ("command: ! grep x", "line 3: YAML would drop this `!`"),
        ("command: !!python/object:os.system x", "line 3: YAML tags are not supported"),
        ("command: echo a: b", "line 3: This is not valid YAML"),
        ("command: x\n\ttimeout: 5", "not tabs"),
        ('command: "a\\0b"', "U+0000"),
        ("command: a\0b", "line 3: This line holds a control character"),
        ("command: a\ud800", "line 3: This line holds a control character or broken text"),
        ("python: f\n  env: {A: b}", "jobs[0].env: `env` is for command jobs"),
        ("python: f\n  params:\n    a:\n    - 1\n    - .nan", "line 7, jobs[0].params.a[1]: JSON has no NaN"),
        ("python: f\n  params: {a: " + "[" * 21 + "]" * 21 + "}", "more than 20 levels"),
        ("python: f\n  params: {a: {secret: [x]}}", "jobs[0].params.a.secret"),
        ("command: x\n  env: {A: {secrets: B}}", "Expected text, or {secret: NAME}"),
        ("command: x\n  env: [A=b]", "Expected names with their values"),
        ("command: x\n  Overlap: queu", "line 4, jobs[0].overlap: 'queu' is not one of"),
        ("command: x\n  timeout: 5 minutes", "is not a duration"),
        ("command: x\n  timeout: 0", "longer than zero"),
        ("command: x\n  retries: 3", "{attempts: 3, delay: 30s}"),
        ("command: x\n  retries: {attempts: true}", "not a whole number"),
        ("command: x\n  paused: maybe", "neither true nor false"),
        ("command: x\n  tags: A, B", "in brackets"),
        ("http: example.com", "jobs[0].http.url: Expected a whole http or https URL"),
        ('http: {url: "http://h/", headers: {A: "b\\r\\nC: d"}}', "headers.A: A header's value is one line"),
        ("command: x\n  triggers:\n  - cron: */5 * * * *", "line 5: This is not valid YAML"),
        ("command: x\n  triggers:\n  - cron: * * * * *", "such as a cron expression, in quotes"),
        ("command: x\n  triggers:\n  - cron: @daily", "such as @daily, in quotes"),
        (
            "command: x\n  triggers:\n    every: 5\n    timezone: Sao Paulo",
            "line 6, jobs[0].triggers[0].timezone",
        ),
        ("command: x\n  triggers: [{at: 01/02/2027}]", "is not a date and time"),
        ("command: x\n  triggers: [{at: 2027-02-01}]", "has no time of day"),
        ("command: x\n  triggers: [{every: 5, cron: '* * * * *'}]", "A trigger has one rule"),
        ("command: x\n  triggers: [{every: 5, name: n}, {every: 6, name: n}]", "Two triggers are named"),
        ("command: x\n- {name: ' a', command: y}", "line 4, jobs[1].name: Two jobs are named 'a'"),
        ("command: x\n---\njobs: []", "line 4: A second document"),
        ("command: x\ncalendars: {c: {country: Brasil}}", "line 4, calendars.c.country: 'Brasil' is not"),
        ("command: x\ncalendars: {c: {workweek: [1, 2]}}", "Use names"),
        (
            "command: x\ncalendars: {c: {blackouts: {start: 2027-01-01T00:00, end: 2027-01-02T00:00Z}}}",
            "offset",
        ),
        ("command: x\nsemaphores: {erp: 0}", "line 4, semaphores.erp: It must be 1 or more"),
    ],
)
def test_a_fault_is_named_with_its_line_and_key(keys, expected):
    assert expected in refusal(f"jobs:\n- name: a\n  {keys}\n")


def test_several_faults_are_listed_in_the_order_of_the_file():
    lines = refusal("jobs:\n" + "- {name: a, comand: x}\n" * 50).splitlines()
    assert [line.partition(",")[0] for line in lines] == [f"line {n}" for n in range(2, 22)]


def test_a_file_that_is_empty_or_not_utf_8_says_so():
    assert "empty" in refusal("# nothing\n")
    assert refusal(SAMPLE.encode("cp1252")).startswith("line 5: This is not UTF-8")


def test_size_depth_and_aliases_are_bounded():
    bomb = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    assert "Aliases expand" in refusal(bomb)
    assert "names no anchor" in refusal("jobs: &loop [*loop]")
    assert "levels deep" in refusal("[" * 100_000)
    assert "levels deep" in refusal("- " * 40)
    assert "larger than" in refusal(b" " * (LARGEST_FILE + 1))
    big = {"name": "a", "python": "f", "params": {"a": ["x" * 1000] * 300}}
    assert "256,000 characters" in refusal(json.dumps({"jobs": [big]}))


def test_a_damaged_file_is_read_or_refused_and_never_crashes():
    random, refused = Random(1), 0
    pieces = [*"[]{}:,-#&*!|>'\"\n\t ?%@\\", "<<: ", "null", "&a ", "*a", "1e999", "\x85", "- ", "{}", "[]"]
    for _ in range(1500):
        text = SAMPLE
        for _ in range(random.randint(1, 3)):
            place = random.randrange(len(text))
            text = text[:place] + random.choice(pieces) + text[place + random.randint(0, 8) :]
        try:
            document = read(text)
        except Invalid:
            refused += 1
        else:
            assert read(jobfile.dump(document)) == document
            assert all(one.startswith("line ") for one in jobfile.read(text).warnings("UTC"))
    assert 0 < refused < 1500


def faults(content):
    with pytest.raises(Invalid) as caught:
        read(content)
    return [fault.key for fault in caught.value.faults]


def test_an_unknown_key_hides_no_other_fault():
    content = (
        "version: 2\n"
        "jobs:\n"
        "- {name: a, command: x, owner: me, colour: red, timeout: soon, triggers: [{cron: x, note: y}]}\n"
        "- {name: b, owner: me}\n"
        "- {name: a, command: x}\n"
    )
    assert set(faults(content)) == {
        *("version", "jobs[0].owner", "jobs[0].colour", "jobs[0].timeout", "jobs[0].triggers[0].note"),
        *("jobs[0].triggers[0].cron", "jobs[1].owner", "jobs[1]", "jobs[2].name"),
    }


@pytest.mark.parametrize("job", ["{nme: a, command: x}", "{name: a, command: x, triggers: [{interval: 5}]}"])
def test_a_misspelt_key_is_not_also_reported_as_missing(job):
    assert len(faults(f"jobs: [{job}]")) == 1


@pytest.mark.parametrize(
    ("content", "line", "space"),
    [
        ("semaphores:\n  erp:\xa02\njobs: []\n", 2, "a no-break space"),
        ("jobs:\n-\xa0name: a\n  command: x\n", 2, "a no-break space"),
        ("jobs:\n- name: a\n\xa0\xa0command: x\n", 3, "a no-break space"),
        ("jobs: [{name:\u2003a, command: x}]", 1, "an em space"),
        ('{"jobs":\xa0[]}', 1, "a no-break space"),
    ],
)
def test_a_space_that_yaml_takes_for_text_is_named_first(content, line, space):
    assert refusal(content).startswith(f"line {line}: This line has {space}")


@pytest.mark.parametrize(
    ("start", "item", "expected"),
    [
        ("jobs: [", "{},", "at most 100,000 jobs"),
        ("jobs: [{triggers: [", "{},", "more than 256,000 entries"),
        ("jobs: [", "[" + "[]," * 1000 + "],", "more than 1,000,000 lists and mappings"),
    ],
    ids=["jobs", "one list", "many lists"],
)
@pytest.mark.exhaustive
def test_a_huge_file_is_refused_before_its_end_is_read(start, item, expected):
    # Its brackets are never closed, which would be the fault if it were all read.
    assert expected in refusal(start + item * (4_000_000 // len(item)))


def test_values_are_counted_while_reading(monkeypatch):
    monkeypatch.setattr("triggers.jobfile.tree.MOST_VALUES", 100)
    assert "more than 100 keys and values" in refusal("jobs: [" + "[1, 2]," * 50)


def test_jobs_after_the_twentieth_fault_are_not_read(monkeypatch):
    seen = []
    monkeypatch.setattr(JobSpec, "_spelled_out", lambda data: seen.append(data) or data)
    assert faults("jobs: [" + "{}," * 1000 + "]") == [f"jobs[{n}].name" for n in range(20)]
    assert len(seen) == 20


def test_triggers_after_the_twentieth_fault_are_not_read(monkeypatch):
    seen = []
    monkeypatch.setattr(TriggerSpec, "_spelled_out", lambda data: seen.append(data) or data)
    assert len(faults("jobs: [{name: a, command: x, triggers: [" + "{}," * 400 + "]}]")) == len(seen) == 20


@pytest.mark.parametrize(
    "typed",
    ["T09.30", " 09,30", "T09:30.5", "-03:00", "+03:00", "T09h30", "T09:00-03:75", "T09:00+23", "T09:30P-03"],
)
def test_a_time_that_would_be_read_as_another_is_refused(typed):
    assert "is not a date and time" in refusal(
        f"jobs: [{{name: a, command: x, triggers: [{{at: '2027-03-01{typed}'}}]}}]"
    )


def test_a_time_is_read_as_the_minute_that_was_typed_or_refused():
    random, accepted = Random(1), 0
    for _ in range(3000):
        hour, minute = random.randrange(24), random.randrange(60)
        typed = f"2027-03-01{random.choice('Tt _-+/')}{hour:02}{random.choice([*':::.,h ', ''])}{minute:02}"
        typed += random.choice(["", ":15", ":15.250", ".15"]) + random.choice(["", "z", " -03:00", "+0530"])
        with suppress(ValueError):
            assert instant(typed).timetuple()[3:5] == (hour, minute), typed
            accepted += 1
    assert accepted > 500


def test_a_syntax_fault_after_many_lines_takes_little_memory():
    content = "jobs: [" + "\n" * 1_000_000 + "}"
    tracemalloc.start()
    try:
        assert refusal(content).startswith("line 1000001: This is not valid YAML")
        assert tracemalloc.get_traced_memory()[1] < 6 * len(content)
    finally:
        tracemalloc.stop()
