"""Reading a file or a folder for many companies. No database is needed."""

from textwrap import dedent

import pytest

from triggers import jobfile
from triggers.specs import Invalid

TEMPLATE = """\
templates:
  erp:
    vars: {cnpj: null, zone: America/Sao_Paulo}
    semaphores: {db: 2}
    alerts: [ops@example.com]
    jobs:
      - name: sync
        command: ./sync.sh
        env: {CNPJ: {var: cnpj}}
        triggers: [{cron: "0 3 * * *", timezone: {var: zone}}]
      - {name: report, python: report, params: {of: [{var: cnpj}]}}
companies:
"""
FIRST = TEMPLATE.count("\n") + 1


def documents(source):
    return {part.slug: part.document for part in jobfile.load(source).companies}


def faults(source):
    with pytest.raises(Invalid) as refusal:
        jobfile.load(source)
    return refusal.value.faults


def test_each_company_gets_its_templates_with_its_own_values():
    found = documents(
        TEMPLATE
        + "  Acme: {name: Acme, use: [erp], vars: {cnpj: 00123}}\n"
        + "  globex: {Use: ERP, vars: {CNPJ: '456', zone: UTC}, without: [Report]}\n"
        + "  bare:\n"
    )

    assert found["acme"].name == "Acme"
    assert [job.name for job in found["acme"].jobs] == ["sync", "report"]
    assert found["acme"].jobs[0].env == {"CNPJ": "00123"}
    assert found["acme"].jobs[0].triggers[0].timezone == "America/Sao_Paulo"
    assert [job.triggers[0].timezone for job in found["globex"].jobs] == ["UTC"]
    assert found["bare"].jobs == ()


def test_a_companys_own_keys_replace_a_templates_by_name_and_its_alerts_add_up():
    (part,) = jobfile.load(
        TEMPLATE + "  acme: {use: erp, vars: {cnpj: a}, semaphores: {DB: 5}, alerts: it@example.com,\n"
        "         jobs: [{name: sync, python: mine, params: {kept: {var: cnpj}}}]}\n"
    ).companies

    assert part.made_by == {"report": "erp"}
    assert part.document.jobs[1].params == {"kept": {"var": "cnpj"}}
    assert part.document.semaphores == {"DB": 5}
    assert [rule.to for rule in part.document.alerts] == [("ops@example.com",), ("it@example.com",)]


def test_a_variable_is_any_whole_value_and_is_not_looked_into():
    (job,) = documents("""
templates:
  t:
    vars: {host: erp.example, token: null, when: null, data: {var: host}, off: false}
    jobs:
      - name: a
        http:
          url: {var: host, prefix: "https://"}
          headers: {Authorization: {var: token, prefix: "Bearer "}}
          body: {data: {var: data}}
        triggers: {var: when}
        paused: {var: off}
companies: {acme: {use: t, vars: {token: {secret: KEY}, when: [{every: 1h}]}}}
""")["acme"].jobs

    assert job.http.url == "https://erp.example"
    assert job.http.headers == {"Authorization": {"secret": "KEY", "prefix": "Bearer "}}
    assert job.http.body == {"data": {"var": "host"}}
    assert (len(job.triggers), job.paused) == (1, False)


@pytest.mark.parametrize(
    ("entry", "key", "words"),
    [
        ("{use: erp}", "vars.cnpj", "needs the variable 'cnpj'"),
        ("{use: erp, vars: {cnpj: null}}", "vars.cnpj", "needs the variable 'cnpj'"),
        ("{use: erp, vars: {cnpj: a, zome: b}}", "vars.zome", "Did you mean 'zone'?"),
        ("{use: erp, vars: {cnpj: a, zone: Mars/Base}}", "vars.zone", "Mars/Base"),
        ("{use: erp, vars: {cnpj: a, CNPJ: b}}", "vars", "letter case"),
        ("{use: [epr]}", "use[0]", "Did you mean 'erp'?"),
        ("{use: erp, vars: {cnpj: a}, without: [synk]}", "without[0]", "Did you mean 'sync'?"),
        ("{without: [sync]}", "without[0]", "has a job 'sync'"),
        ("{use: erp, vars: {cnpj: a}, jobs: [{name: x}]}", "jobs[0]", "command"),
        ("{use: erp, vars: {cnpj: a}, jobs: 3}", "jobs", "list of jobs"),
        ("{use: erp, vars: {cnpj: a}, semaphores: {x: 0}}", "semaphores.x", "1 or more"),
        ("{uses: erp}", "uses", "Did you mean 'use'?"),
        ("{company: other}", "company", "This entry is for 'globex'"),
    ],
)
def test_a_companys_fault_has_its_name_and_line(entry, key, words):
    (fault,) = faults(TEMPLATE + f"  acme: {{use: erp, vars: {{cnpj: a}}}}\n  globex: {entry}\n")

    assert (fault.line, fault.key) == (FIRST + 1, f"companies.globex.{key}")
    assert words in fault.message


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("{var: zone}", "{var: zome}", 10, "has no variable 'zome'. Did you mean 'zone'?"),
        ("0 3 * * *", "0 33 * * *", 10, "33"),
        ("America/Sao_Paulo", "Mars/Base", 3, "Mars/Base"),
        ("db: 2", "db: none", 4, "whole number"),
    ],
)
def test_a_templates_fault_is_told_once_with_the_companies_that_have_it(old, new, line, words):
    entries = "".join(f"  c{number}: {{use: erp, vars: {{cnpj: a}}}}\n" for number in range(30))

    (fault,) = faults(TEMPLATE.replace(old, new) + entries)

    assert fault.line == line
    assert words in fault.message
    assert "for c0, c1, c2 and 27 more: " in str(fault)


def test_a_template_that_nobody_uses_is_checked_as_far_as_it_can_be():
    assert jobfile.load(TEMPLATE).companies == ()
    assert [fault.line for fault in faults(TEMPLATE.replace("command:", "comand:"))] == [8]


def test_two_templates_cannot_give_one_name_unless_the_company_settles_it():
    both = "templates: {a: &t {jobs: [{name: x, python: x}]}, b: *t}\ncompanies: {acme: {use: [a, b]%s}}"

    assert "'a' and 'b' both have 'x'" in faults(both % "")[0].message
    assert documents(both % ", without: x")["acme"].jobs == ()


def test_a_small_file_cannot_expand_without_bound():
    job = {"name": "a", "python": "a", "args": [{"var": "big"}] * 1000}
    file = {
        "templates": {"t": {"vars": {"big": "x" * 90_000}, "jobs": [job]}},
        "companies": {"a": {"use": "t"}},
    }

    assert "expands to more than" in faults(file)[0].message


def test_a_warning_about_a_template_is_given_once():
    entries = "  a: {use: erp, vars: {cnpj: a}}\n  b: {use: erp, vars: {cnpj: b}}\n"

    (warning,) = jobfile.load(TEMPLATE.replace("{CNPJ:", "{A: $HOME, CNPJ:") + entries).warnings("UTC")

    assert warning.startswith("line 9, templates.erp.jobs[0].env.A, for a, b: ")


@pytest.fixture
def folder(tmp_path):
    def write(**files):
        for name, text in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(dedent(text))
        return tmp_path

    return write


def test_a_folder_is_read_as_one_file(folder):
    root = folder(
        **{
            "templates.yaml": TEMPLATE,
            "customers/acme.YML": "companies: {acme: {use: erp, vars: {cnpj: a}}}",
            "customers/more.json": '{"company": "acme", "jobs": [{"name": "own", "python": "own"}]}',
            "plain.yaml": "jobs: [{name: a, python: a}]",
            "plain2.yaml": "jobs: [{name: b, python: b}]",
            "later.yaml": "# Nothing yet.",
            ".git/stray.yaml": "[",
            "agenda.schema.json": '{"type": "object"}',
            "README.md": "# Jobs",
        }
    )
    (root / "customers/loop").symlink_to(root)

    found = {slug: [job.name for job in one.jobs] for slug, one in documents(root).items()}

    assert found == {"acme": ["sync", "report", "own"], "default": ["a", "b"]}


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("\ncompanies: {acme: {use: erp}}", "z.yaml, line 2, companies.acme.vars.cnpj: "),
        ("\ntemplates: {ERP: {}}", "z.yaml, line 2, templates.ERP: This is already defined at a.yaml:2."),
        ("\njobs: [", "z.yaml, line 2: This is not valid YAML"),
        ("\ntemplate: {}", "z.yaml, line 2, template: Unknown key 'template'. Did you mean 'templates'?"),
        ("\ncompanies: {Ácme: {}}", "z.yaml, line 2, companies: 'ácme' cannot be a company's slug."),
        ("[a]", "z.yaml: Expected keys"),
    ],
)
def test_a_fault_in_a_folder_names_its_file(folder, text, start):
    (fault,) = faults(folder(**{"a.yaml": TEMPLATE, "z.yaml": text}))

    assert str(fault).startswith(start)


def test_an_empty_folder_is_refused(tmp_path):
    assert "has no .yaml" in faults(tmp_path)[0].message


@pytest.mark.parametrize("letters", ["{var: cnpj}", "{{ cnpj }}", "{{CNPJ}}"])
def test_a_variable_inside_text_is_warned_of_once(letters):
    text = TEMPLATE.replace("./sync.sh", f"'./sync.sh {letters} {{{{ other }}}}'")
    text += "  a: {use: erp, vars: {cnpj: a}}\n  b: {use: erp, vars: {cnpj: b}}"

    [warning] = jobfile.load(text).warnings("UTC")

    assert warning.startswith(f"line 8, templates.erp.jobs[0].command: The letters {letters} are passed on")


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("[{var: cnpj}]", "[{var: cnpj, suffix: x}]", 11, "Beside `var` there may only be a `prefix`"),
        ("ops@example.com", "{var: cnpj, prefix: 'json://example.com/'}", 5, "so it takes no `prefix`"),
        ("use: erp", "jobs: [{name: b, command: {var: cnpj}}], use: erp", FIRST, "only in a template"),
    ],
)
def test_a_variable_that_cannot_work_there_is_refused_with_the_cause(old, new, line, words):
    [fault] = faults((TEMPLATE + "  acme: {use: erp, vars: {cnpj: a}}").replace(old, new))

    assert fault.line == line
    assert words in fault.message
