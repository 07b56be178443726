import pytest

from executors import companies
from executors.errors import Forbidden, Refused
from executors.models import Boot, Executor, FeatureFloor
from scheduler_project import Scheduler
from scheduler_project.console.scheduler import ConsoleScheduler
from tests.support.engine import Engine, job
from triggers import handler_access, handlers, jobfile, references, secret_uses
from triggers.models import Job
from triggers.specs import Invalid

URL = "https://erp.example/hook"
BEARER = {"secret": "TOKEN", "prefix": "Bearer "}


@pytest.fixture
def engine(db):
    return Engine()


@pytest.mark.parametrize("code_is_here", [True, False])
def test_a_handler_that_names_a_company_is_that_companys_alone(engine, configure, monkeypatch, code_is_here):
    configure(multi_tenant_enabled=True)
    companies.ensure("acme")
    monkeypatch.setattr(handlers, "_handlers", {})
    handlers.job("known", company=" Acme")(print)
    assert [handlers.registered()["known"].serves(slug) for slug in ("acme", "default")] == [True, False]
    if not code_is_here:
        # As a worker that has the code does when it starts.
        Executor.objects.update(handlers=handler_access.report([]))
        handlers.registered().clear()

    with pytest.raises(Invalid, match="'known' belongs to another company") as refusal:
        Scheduler().apply({"jobs": [job("first"), job("stolen", python="known")]})
    Scheduler("acme").save_job(job("own", python="known"))

    assert "acme" not in str(refusal.value)
    assert [row.name for row in Job.objects.all()] == ["own"]
    offered = [ConsoleScheduler(slug).offered_handlers()["python"] for slug in ("acme", "default")]
    assert offered == [["known"], []]


def test_data_is_never_read_as_a_reference_and_so_is_open_to_an_operator(engine, member):
    engine.apply(job("echo", python="known", params={"key": {"secret": "OWN"}}))
    theirs = {"text": {"secret": "S"}}
    with pytest.raises(Forbidden):
        member("operator").run("echo", theirs)

    execution = member("operator").run("echo", data=theirs)

    assert execution.params == theirs
    assert references.resolved(engine.claim().params, {"OWN": "x"}) == {"key": "x", **theirs}
    with pytest.raises(Refused, match="'text' is in both"):
        engine.scheduler.run("echo", {"text": 1}, data=theirs)


def test_success_verify_and_prefix_are_stored_and_exported(scheduler):
    text = f"""
    jobs:
      - name: a
        http:
          url: {URL}
          headers: {{Authorization: {{secret: TOKEN, prefix: "Bearer "}}}}
          success: [302, 200, "200"]
          verify: /etc/ssl/erp-ca.pem
      - {{name: b, http: {{url: "{URL}", success: 404, verify: no}}}}
      - {{name: c, http: {{url: "{URL}", verify: true}}}}
    """
    [warning] = scheduler.apply(text).warnings

    a, b, c = (row.options for row in Job.objects.order_by("name"))
    assert (a["success"], a["verify"]) == ([200, 302], "/etc/ssl/erp-ca.pem")
    assert (b, c) == ({"method": "GET", "success": [404], "verify": False}, {"method": "GET"})
    assert "'TOKEN' is not set" in warning
    assert secret_uses.job_that_reaches_out_with(companies.resolve(), "token", ()) == "a"
    assert scheduler.job("a").spec.http.headers == {"Authorization": BEARER}
    assert scheduler.apply(jobfile.dump(scheduler.export())).changes == ()


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"success": []}, "No status would end it well"),
        ({"success": [200, 100]}, "from 200 to 599"),
        ({"success": "2xx"}, "not a whole number"),
        ({"verify": "flase"}, "Expected false, or the path"),
        ({"headers": {"A": {"prefix": "Bearer "}}}, "Expected text"),
        ({"headers": {"A": {"secret": "S", "prefix": "a\r\nB: "}}}, "one line of ASCII"),
    ],
)
def test_a_wrong_one_is_refused(scheduler, keys, said):
    with pytest.raises(Invalid, match=said):
        scheduler.save_job({"name": "a", "http": {"url": URL, **keys}})


@pytest.mark.parametrize(
    "use",
    [
        lambda s: s.save_job(job("b", http={"url": URL, "success": 302})),
        lambda s: s.save_job(job("b", http={"url": URL, "verify": False})),
        lambda s: s.save_job(job("b", http={"url": URL, "headers": {"A": BEARER}})),
        lambda s: s.save_job(job("b", env={"A": BEARER})),
        lambda s: s.save_job(job("b", alerts=[{"to": "ops@example.com", "events": "aborted"}])),
        lambda s: s.save_alerts([{"to": "ops@example.com", "events": "aborted"}]),
        lambda s: s.run("a", data={"text": {"secret": "S"}}),
    ],
)
def test_what_version_0_1_0_would_misread_waits_until_it_is_gone(engine, use):
    Boot.objects.update(feature_level=0)
    engine.scheduler.save_job(job("a", python="known", params={"A": BEARER}))
    engine.run("a", data={"text": "plain"})

    with pytest.raises(Refused, match=f"needs a newer version of Agenda on {engine.boot.name}"):
        use(engine.scheduler)

    Boot.objects.update(feature_level=1)
    use(engine.scheduler)
    assert FeatureFloor.objects.get().level == 1


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"http": {"url": URL, "headers": {"A": "Bearer {secret: X}"}}}, '{secret: X, prefix: "Bearer "}'),
        ({"env": {"A": "{secret: X}"}}, "no quotes around it: {secret: X}"),
        ({"command": "login {secret: X}"}, "`command` has the letters {secret: X}"),
        ({"http": {"url": URL, "body": {"key": "{secret:X}"}}}, "`body` has the letters"),
        ({"python": "known", "params": {"key": "a {secret: X}"}}, "`params` has the letters"),
    ],
)
def test_a_reference_inside_text_gets_a_warning(scheduler, keys, said):
    assert any(said in warning for warning in scheduler.save_job(job("a", **keys)).warnings)


def test_unquoted_it_is_no_yaml_and_the_fault_shows_the_right_form(scheduler):
    with pytest.raises(Invalid, match=r'write \{secret: X, prefix: "Bearer "\}'):
        scheduler.apply("jobs:\n- name: a\n  command: x\n  env:\n    A: Bearer {secret: X}\n")
