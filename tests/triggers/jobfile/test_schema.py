"""The JSON Schema, judged by a real validator, beside the reader that it describes."""

import re
from pathlib import Path

import jsonschema_rs
import pytest

from triggers import jobfile
from triggers.jobfile.reading import parse
from triggers.jobfile.schema import json_schema
from triggers.specs import Invalid, JobSpec, TriggerSpec
from triggers.specs.text import meant

ROOT = Path(__file__).parents[3]
SCHEMA = json_schema()
VALIDATOR = jsonschema_rs.Draft7Validator(SCHEMA)


def as_json(node):
    if isinstance(node, dict):
        return {key: as_json(value) for key, value in node.items()}
    return list(map(as_json, node)) if isinstance(node, list) else meant(node)


def errors_in(data):
    return [f"{error.instance_path}: {error.message[:200]}" for error in VALIDATOR.iter_errors(data)]


def in_a_job(keys):
    kind = "" if re.match("http|python|steps", keys) else "command: x, "
    return f"jobs: [{{name: a, {kind}{keys}}}]"


def in_a_template(keys, values="v: 1"):
    return f"templates: {{t: {{vars: {{{values}}}, {keys}}}}}\ncompanies: {{acme: {{use: t}}}}"


def as_a_file(data):
    """The manual also shows a few jobs, or a few keys of a job, a request or a trigger."""
    if isinstance(data, list):
        return {"jobs": data} if "name" in data[0] else as_a_file({"triggers": data})
    if data.keys() <= SCHEMA["properties"].keys():
        return data
    if "headers" in data:
        data = {"http": {"url": "https://example.com", **data}}
    if not data.keys() <= JobSpec.model_fields.keys() and data.keys() <= TriggerSpec.model_fields.keys():
        data = {"triggers": [data]}
    return {"jobs": [{"name": "a", **({} if data.keys() & set(JobSpec.kinds) else {"command": "x"}), **data}]}


def test_it_is_a_valid_schema_that_offers_keys_choices_and_defaults():
    jsonschema_rs.meta.validate(SCHEMA)
    keys = SCHEMA["definitions"]["Job"]["properties"]
    assert keys.keys() == JobSpec.model_fields.keys()
    assert keys["overlap"]["default"] == "forbid"
    assert {"enum": ["forbid", "allow", "queue", "replace"]} in keys["overlap"]["anyOf"]


def test_it_accepts_every_example_and_every_yaml_block_of_the_manual():
    files = {path: path.read_text() for path in ROOT.glob("examples/**/*.y*ml")}
    blocks = {
        (page, number): block
        for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md"))
        for number, block in enumerate(re.findall(r"```ya?ml\n(.*?)```", page.read_text(), re.DOTALL))
    }
    assert len(files) >= 2
    assert len(blocks) >= 10
    found = {place: errors_in(as_json(parse(text).tree)) for place, text in files.items()}
    found |= {place: errors_in(as_a_file(as_json(parse(text).tree))) for place, text in blocks.items()}
    assert {place: errors for place, errors in found.items() if errors} == {}


@pytest.mark.parametrize(
    "text",
    [
        *map(
            in_a_job,
            (
                "tags: fast, after: b, semaphores: 007, description: 12, paused: yes, overlap: Queue",
                "timeout: 90, start_deadline: 1H 30m, retries: {attempts: '3', delay: 0.5}, cwd: null",
                "env: {A: 1, B: null, C: {secret: S}, D: {secret: S, prefix: 'Bearer '}}",
                "triggers: {every: 5m, misfire: run-all, start: 2030-01-01, params: {a: [1, {var: b}]}}",
                "triggers: [{business_day: -1, time: 6:00, calendar: c}, {at: 2040-01-01 09:00, cron: null}]",
                "http: https://example.com",
                "http: {url: 'https://example.com', success: 302, verify: off, body: [1]}",
                "python: f, args: [1, {a: b}], command: null",
                "alerts: ops@example.com, wait_for: {approval: operator}",
                "alerts: [{secret: HOOK}, {to: 'a@b.example, c@d.example', events: failed, language: pt}]",
                "alerts: {to: ['json://example.com', {secret: S}], done_by: 08:00}",
                "steps: {name: s, command: x, env: {A: {param: p}}}, params: {p: 1}",
            ),
        ),
        "calendars: {c: {country: BR, optional: Carnaval, workweek: mon-sat, closed: 2030-01-02}}",
        "calendars: {c: {optional: false, workweek: [mon, tue]}}",
        "calendars: {c: {blackouts: {start: 2030-01-01T00:00Z, end: 2030-01-02T00:00Z}}}",
        "{shared: null, companies: {acme: null, globex: {name: 3, jobs: [{name: a, command: x}]}}}",
        in_a_template("semaphores: {erp: {var: v}}"),
        in_a_template("jobs: [{name: {var: v}, command: {var: v, prefix: 'x '}, env: {A: {var: v}}}]"),
        in_a_template("jobs: [{name: a, command: x, tags: [{var: v}], env: {A: {secret: {var: v}}}}]"),
        in_a_template("jobs: [{name: a, command: x, triggers: [{every: {var: v}}], timeout: {var: v}}]"),
        in_a_template("jobs: [{name: a, command: x, triggers: {var: v}}]", "v: {every: 1h}"),
        in_a_template("alerts: [{to: [{var: v}]}, {var: v}]", "v: a@b.example"),
    ],
)
def test_a_short_form_passes_both_the_reader_and_the_schema(text):
    jobfile.load(text)
    assert errors_in(as_json(parse(text).tree)) == []


@pytest.mark.parametrize(
    "text",
    [
        *map(
            in_a_job,
            (
                *("comand: y", "cron: '* * * * *'", "overlap: never", "timeout: soon", "paused: maybe"),
                *("retries: 3", "retries: {attempts: 0}", "retries: {delay: 1s}", "http: {method: GET}"),
                *("python: f, task: g", "python: f, args: 1", "env: [A]", "env: {A: {secrt: S}}"),
                *("triggers: {}", "triggers: {every: 1h, cron: '@daily'}", "triggers: {at: tomorrow}"),
                *("triggers: {business_day: 1, time: '25:00'}", "wait_for: {file: a, check: b}"),
                *("alerts: nobody", "alerts: {to: a@b.example, events: [broke]}", "timeout: {var: v}"),
                "steps: [{name: s, command: x, triggers: []}]",
            ),
        ),
        *("job: []", "jobs: {name: a, command: x}", "jobs: [{command: x}]", "jobs: [{name: a}]"),
        *("semaphores: {erp: many}", "calendars: {c: {closed: [soon]}}", "shared: {jobs: []}"),
        *("companies: {Not a slug: {}}", "companies: {acme: {uses: [t]}}"),
        in_a_template("use: [other]"),
        in_a_template("jobs: [{name: a, command: {variable: v}}]"),
        in_a_template("jobs: [{name: a, command: x, overlap: never}]"),
    ],
)
def test_a_mistake_passes_neither(text):
    with pytest.raises(Invalid):
        jobfile.load(text)
    assert errors_in(as_json(parse(text).tree))
