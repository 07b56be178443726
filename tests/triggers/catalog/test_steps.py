"""Jobs with steps, as they are read, stored and exported."""

import pytest

from triggers import catalog, jobfile
from triggers.catalog import step_rows
from triggers.models import Job, Semaphore
from triggers.specs import Invalid

CLOSING = """\
semaphores: {erp: 1}
jobs:
  - name: closing
    params: {ledger: main}
    tags: [east]
    steps:
      - {name: erp, python: closing.extract, params: {ledger: {param: ledger}}, semaphores: [ERP]}
      - name: bank
        command: ./read.sh > "$JOB_RESULT"
        start_deadline: 4h
        tags: [west]
      - {name: books, command: ./close.sh, env: {TOTAL: {Result: erp.total}}, after: [Erp, bank]}
      - name: send
        http:
          url: https://erp.example/hook
          headers: {Authorization: {result: bank.token, prefix: "Bearer "}}
          body: {lines: [{result: books}]}
        after: books
        retries: {attempts: 3}
      - {name: tidy, command: ./tidy.sh, after: [send], when: Always}
"""


def closing(*steps, name="closing", **keys):
    return {"name": name, "steps": [{"command": "true", **step} for step in steps], **keys}


def rows():
    return list(step_rows.current(list(Job.objects.values_list("id", flat=True))))


def test_each_step_has_a_row_that_lists_of_jobs_leave_out(company, apply):
    apply(*jobfile.read(CLOSING).document.jobs, semaphores={"erp": 1})
    assert [job.name for job in company.jobs.all()] == ["closing"]
    assert [(row.name, row.kind, row.tags, row.step["after"]) for row in rows()] == [
        ("closing/erp", "python", ["east"], []),
        ("closing/bank", "command", ["west"], []),
        ("closing/books", "command", ["east"], ["erp", "bank"]),
        ("closing/send", "http", ["east"], ["books"]),
        ("closing/tidy", "command", ["east"], ["send"]),
    ]
    assert [row.step["result_keys"] for row in rows()] == [[["total"]], [["token"]], [[]], [], []]
    assert list(rows()[0].semaphores.values_list("name", flat=True)) == ["erp"]


def test_an_export_gives_the_file_back_and_changes_nothing(company, apply):
    document = jobfile.read(CLOSING).document
    apply(*document.jobs, semaphores=document.semaphores)
    before = [row.pk for row in rows()]
    again = jobfile.read(jobfile.dump(catalog.export(company))).document
    assert again.jobs == document.jobs
    assert apply(*again.jobs).changes == []
    assert [row.pk for row in rows()] == before


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("after: [Erp, bank]", "after: [erp, bnak]", 12, "no step named 'bnak'. Did you mean 'bank'?"),
        ("semaphores: [ERP]", "after: [tidy]", 7, "cycle"),
        ("after: [send]", "after: [tidy]", 20, "cycle"),
        ("after: [Erp, bank]", "after: [bank]", 12, "'erp' is not earlier"),
        ("{result: books}", "{result: tidy}", 17, "'tidy' is not earlier"),
        ("{result: books}", "{result: boks.a}", 17, "no step named 'boks'"),
        ("{param: ledger}", "{param: month}", 7, "no parameter 'month'"),
        ("name: tidy", "name: BANK", 20, "Two steps"),
        ("name: tidy", "name: a.b", 20, "holds no . or /"),
        ("name: tidy", "name: " + "t" * 195, 20, "up to 200 characters"),
        ("after: [send], when: Always", "when: failure", 20, "needs `after`"),
        ("when: Always", "when: never", 20, "not one of success, failure, always"),
        ("when: Always", "triggers: []", 20, "belongs to the whole job"),
        ("tags: [east]", "semaphores: [erp]", 7, "holds the semaphore 'ERP'"),
        ("tags: [east]", "rerun_if_lost: true", 5, "Only a step can be lost"),
        ("tags: [east]", "triggers: [{every: 1h, tags: [a]}]", 5, "cannot move steps"),
        ("tags: [east]", "command: ls", 6, "either command or steps"),
    ],
)
def test_a_fault_is_refused_with_its_line(old, new, line, said):
    with pytest.raises(Invalid) as refusal:
        jobfile.read(CLOSING.replace(old, new))
    [fault] = refusal.value.faults
    assert (fault.line, said in fault.message) == (line, True), fault


def test_it_takes_from_1_to_200_steps(apply):
    steps = [{"name": f"s{n}", "after": [f"s{n - 1}"] if n else []} for n in range(201)]
    apply(closing(*steps[:200]))
    assert len(rows()) == 200
    for refused, said in ((steps, "at most 200"), ([], "at least one")):
        with pytest.raises(Invalid, match=said):
            apply(closing(*refused))


def test_outside_a_step_the_shapes_are_data_or_refused(apply):
    apply({"name": "a", "python": "known", "params": {"x": {"result": "erp.total"}}})
    assert Job.objects.get().params == {"x": {"result": "erp.total"}}
    with pytest.raises(Invalid, match="Only a step"):
        apply({"name": "b", "command": "true", "env": {"X": {"result": "erp.total"}}})


def test_a_reference_inside_a_command_gets_a_warning():
    [warning] = jobfile.read(CLOSING.replace("./tidy.sh", "'echo {result: erp.total}'")).warnings("UTC")
    assert "line 20" in warning
    assert "passed on as they are" in warning


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("together", [True, False])
def test_a_job_and_a_step_cannot_share_a_name(apply, order, together):
    first, second = [closing({"name": "erp"}), {"name": "closing/erp", "command": "true"}][::order]
    if not together:
        apply(first)
    with pytest.raises(Invalid, match="both a job and a job's step"):
        apply(first, second)


def test_a_job_may_take_the_name_that_a_step_gives_up(company, apply):
    apply(closing({"name": "erp"}))
    apply({"name": "closing/erp", "command": "true"}, {"name": "closing", "command": "true"})
    assert (company.jobs.count(), rows()) == (2, [])


def test_pruning_and_deleting_leave_nothing_of_steps(apply):
    apply(closing({"name": "a", "semaphores": ["erp"]}), semaphores={"erp": 1})
    apply(closing({"name": "a"}), prune=True)
    assert not Semaphore.objects.exists()
    apply(prune=True)
    assert not Job.with_steps.exists()


def test_only_steps_that_are_all_python_need_no_server_access(apply):
    python = {"name": "a", "python": "known", "command": None}
    assert not apply(closing(python)).changes[0].reaches_server
    assert apply(closing(python, {"name": "b"})).changes[0].reaches_server
    assert not apply(closing(python, {"name": "b"}, description="new")).changes[0].reaches_server
    assert apply(closing(python, {"name": "b"}, params={"x": 1})).changes[0].reaches_server


@pytest.mark.parametrize("count", [2, 3])
def test_runs_that_could_wait_for_each_others_semaphores_are_refused(apply, count):
    limits = {f"s{n}": 1 for n in range(count)}
    *first, last = (
        closing({"name": "a", "semaphores": [f"S{(n + 1) % count}"]}, name=f"j{n}", semaphores=[f"s{n}"])
        for n in range(count)
    )
    apply(*first, semaphores=limits)
    with pytest.raises(Invalid, match=r"jobs\[0\]\.semaphores: The runs of 'j0', 'j1'.* for ever"):
        apply(last)
    assert Job.objects.count() == count - 1
    apply(last, semaphores=limits, prune=True)
