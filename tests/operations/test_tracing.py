"""Each role started alone, Celery's by the `celery` command, all exporting to one loopback collector."""

import socket
from types import SimpleNamespace

import pytest

from tests.operations.rig import WITH_JOBS, Upstream, post, wait_for_metrics
from tests.support.otlp import OtlpReceiver
from tests.support.remote import Remote
from tests.support.site import Site
from tests.support.waiting import wait_until

CELERY = ("-A", "scheduler_project")
SECRET = "the-companys-t0ken"


@pytest.fixture(scope="module")
def running(postgres):
    with (
        OtlpReceiver() as collector,
        Upstream() as erp,
        Site(postgres, **WITH_JOBS) as site,
        Remote(site) as scheduler,
    ):
        site.env |= {
            "ENABLE_TELEMETRY": "true",
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.endpoint,
            "OTEL_RESOURCE_DEPLOYMENT_ENVIRONMENT": "staging",
            "OTEL_METRIC_EXPORT_INTERVAL": "1000",
            "OTEL_BSP_SCHEDULE_DELAY": "100",
        }
        web, beat = site.start("web"), site.start(*CELERY, "beat", program="celery")
        worker = site.start(*CELERY, "worker", program="celery")
        scheduler.set_secret("TOKEN", SECRET)
        jobs = [
            {"name": "greets", "python": "greet"},
            {"name": "calls", "http": {"url": erp.url, "headers": {"X-Key": {"secret": "TOKEN"}}}},
            {"name": "fails", "command": 'echo "$TOKEN"; exit 3', "env": {"TOKEN": {"secret": "TOKEN"}}},
        ]
        site.wait_for_web(web)
        site.wait_for_worker(worker)
        scheduler.apply({"jobs": jobs})
        roles = {"web": web, "beat": beat, "worker": worker}
        yield SimpleNamespace(site=site, collector=collector, erp=erp, scheduler=scheduler, **roles)
        assert not any(SECRET.encode() in body for body in collector.bodies)


def span_of(collector, name, trace_id):
    return wait_until(
        lambda: next((s for s in collector.spans if (s.name, s.trace_id) == (name, trace_id)), None),
        message=lambda: f"no {name} among {[s.name for s in collector.spans if s.trace_id == trace_id]}",
    )


def test_one_trace_runs_from_the_fire_into_the_command(running):
    scheduler = running.scheduler
    scheduler.apply({"jobs": [{"name": "echo", "command": "echo $TRACEPARENT", "triggers": [{"every": 1}]}]})
    execution = wait_until(lambda: [row for row in scheduler.history("echo") if row.status == "SUCCESS"])[0]
    scheduler.pause("echo")
    fire, run = (span_of(running.collector, f"agenda.{step}", execution.trace_id) for step in ("fire", "run"))
    assert run.parent_id == fire.span_id
    assert scheduler.logs(execution.id).split("-")[1:3] == [run.trace_id, run.span_id]
    assert run.attributes["agenda.execution"] == execution.id
    assert [span.resource["service.name"] for span in (fire, run)] == ["agenda", "agenda-worker"]
    assert (run.resource["deployment.environment"], run.resource["service.version"]) == ("staging", "0.2.0")


def test_one_trace_runs_from_the_command_line_into_the_http_call(running):
    named = {
        "OTEL_RESOURCE_SERVICE_NAME": "ops",
        "OTEL_RESOURCE_SERVICE_VERSION": 7,
        "OTEL_LIBRARY_NAME": "lib",
    }
    running.site.cli("run", "calls", OTEL_BSP_SCHEDULE_DELAY=3_600_000, **named)
    execution = running.scheduler.when(running.scheduler.history("calls")[0].id)
    fire, run = (span_of(running.collector, f"agenda.{step}", execution.trace_id) for step in ("fire", "run"))
    assert running.erp.requests[-1]["traceparent"].split("-")[1:3] == [fire.trace_id, run.span_id]
    assert (fire.resource["service.name"], fire.resource["service.version"], fire.scope) == (
        "ops",
        "7",
        "lib",
    )


def test_one_trace_runs_from_a_web_requests_caller_into_the_job(running):
    trace_id, caller = "ab" * 16, "cd" * 8
    token = running.scheduler.create_token("tracing", role="operator").token
    answer = post(running.site, token, "/jobs/calls/run", traceparent=f"00-{trace_id}-{caller}-01")
    assert answer.json()["trace_id"] == trace_id
    fire, run = (span_of(running.collector, f"agenda.{step}", trace_id) for step in ("fire", "run"))
    [request] = wait_until(lambda: [s for s in running.collector.spans if s.parent_id == caller])
    assert (fire.parent_id, run.parent_id) == (request.span_id, fire.span_id)
    assert request.resource["service.name"] == "agenda"
    assert not any(token.encode() in body for body in running.collector.bodies)


def test_a_failure_marks_its_span_and_reaches_the_exported_metrics(running):
    execution = running.scheduler.when(running.scheduler.run("fails").id)

    def failed_spans():
        return [s for s in running.collector.spans if s.attributes.get("agenda.execution") == execution.id]

    assert [(span.failed, span.message) for span in wait_until(failed_spans)] == [(True, "exit_code")]

    def exported(name, service, **labels):
        alike = [
            m for m in running.collector.metrics if (m.name, m.resource["service.name"]) == (name, service)
        ]
        return alike and alike[-1].point(**labels).as_double

    wait_until(lambda: exported("agenda_executions", "agenda-worker", status="FAIL") == 1)
    wait_until(lambda: exported("agenda_dead_letters", "agenda") == 1)


def test_celerys_own_command_shares_a_job_modules_metrics(running):
    running.scheduler.when(running.scheduler.run("greets").id)
    wait_for_metrics(running.site, {"shop_greetings_total": 1})


def test_a_pool_process_sends_its_last_spans_as_it_stops(running):
    site, scheduler = running.site, running.scheduler
    assert running.worker.stop() == 0
    worker = site.wait_for_worker(site.start("worker", OTEL_BSP_SCHEDULE_DELAY=3_600_000))
    execution = scheduler.when(scheduler.run("greets").id)

    def sent():
        return any(s.attributes.get("agenda.execution") == execution.id for s in running.collector.spans)

    assert not sent()
    assert worker.stop() == 0
    wait_until(sent)


def test_a_collector_that_never_answers_holds_up_no_job_and_no_exit(running):
    assert running.worker.stop() == 0
    with socket.create_server(("127.0.0.1", 0)) as silent:
        dead = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}",
            "OTEL_EXPORTER_OTLP_TIMEOUT": 3600,  # So that whatever waited for it would fail the test.
        }
        worker = running.site.wait_for_worker(running.site.start("worker", **dead))
        assert running.site.cli("run", "greets", "--wait", **dead).returncode == 0
        for _ in range(10):
            assert running.scheduler.when(running.scheduler.run("greets").id).status == "SUCCESS"
        assert worker.stop() == 0
