import pytest

from health.tracing import span
from tests.health.conftest import run_script
from tests.support.otlp import OtlpReceiver

WEB_REQUEST_THEN_JOB = """
    import os, sys, threading
    from health.metrics_folder import share_metrics
    share_metrics(sys.argv[1])

    import celery, django.conf, django.http, django.test, django.urls
    from prometheus_client.core import GaugeMetricFamily
    from health import metrics, telemetry
    from health.tracing import span

    collected = threading.Event()

    class Backlog:
        def collect(self):
            yield GaugeMetricFamily("agenda_waiting", "", 5)
            collected.set()

    django.conf.settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"])
    telemetry.start_telemetry("agenda-worker", "1.2.3", collectors=[Backlog()])
    django.setup()

    @celery.Celery(broker="memory://").task(name="wake")
    def wake():
        raise OSError("redis://:hunter2@cache")

    def fire(request):
        with span("fire") as fired:
            return django.http.HttpResponse(fired.traceparent)

    urlpatterns = [django.urls.path("run", fire)]
    traceparent = django.test.Client().get("/run?token=hunter2").text
    wake.apply()
    metrics.record_check("db", "up", 3)
    telemetry.flush(30)

    if (pid := os.fork()) == 0:
        attributes = {"url": "https://ana:hunter2@erp/", "attempt": 2}
        with span("job", parent=traceparent, attributes=attributes) as job:
            job.fail("password=hunter2 was refused")
        try:
            with span("crash", parent="not a traceparent"):
                raise OSError("postgres://ana:hunter2@db")
        except OSError:
            metrics.record_check("db", "up", 7000)
            telemetry.flush(30)
        os._exit(0)
    os.waitpid(pid, 0)
    for _ in range(2):  # The second round starts only when the first has been sent.
        collected.clear()
        collected.wait(30)
    telemetry.flush(30)
"""


@pytest.fixture(scope="module")
def received(tmp_path_factory):
    with OtlpReceiver() as receiver:
        run_script(
            WEB_REQUEST_THEN_JOB,
            tmp_path_factory.mktemp("metrics"),
            OTEL_EXPORTER_OTLP_ENDPOINT=receiver.endpoint.removeprefix("http://"),
            OTEL_METRIC_EXPORT_INTERVAL="100",
            OTEL_RESOURCE_SERVICE_VERSION="9.9",
            OTEL_RESOURCE_DEPLOYMENT_ENVIRONMENT="staging",
            OTEL_LIBRARY_NAME="acme.scheduler",
        )
    return receiver


def test_by_default_a_span_does_nothing_and_swallows_nothing():
    with span("job", parent="", attributes={"a": 1}) as job:
        job.fail("ignored")
    assert job.traceparent == ""
    with pytest.raises(KeyError), span("job"):
        raise KeyError


def test_what_every_process_imports_loads_no_large_library():
    loaded = run_script("""
        import sys
        import health.breaker, health.dependencies, health.metrics_folder, health.probes, health.tracing
        print(*sys.modules)
    """).split()
    assert {"opentelemetry", "prometheus_client", "django", "psycopg", "redis", "httpx"}.isdisjoint(loaded)


def test_one_trace_runs_from_the_web_request_to_a_job_in_a_forked_process(received):
    request, fire, job = (received.span(name) for name in ("GET run", "fire", "job"))
    assert request.trace_id == fire.trace_id == job.trace_id
    assert (fire.parent_id, job.parent_id) == (request.span_id, fire.span_id)
    assert received.span("crash").parent_id == ""
    assert [span.name for span in received.spans].count("fire") == 1


def test_failures_are_marked_and_hold_no_secret(received):
    job = received.span("job")
    assert (job.failed, job.message) == (True, "password=*** was refused")
    assert job.attributes == {"url": "https://***@erp/", "attempt": 2}
    assert received.span("crash").failed
    assert received.span("run/wake").failed
    assert not any(b"hunter2" in body for body in received.bodies)


def test_the_resource_settings_name_spans_and_metrics(received):
    expected = {
        "service.name": "agenda-worker",
        "service.version": "9.9",
        "deployment.environment.name": "staging",
    }
    assert expected.items() <= received.span("job").resource.items()
    assert expected.items() <= received.metric("readyz_check_status").resource.items()
    assert received.span("job").scope == "acme.scheduler"


@pytest.mark.parametrize(
    ("variables", "name", "version"),
    [
        ({"OTEL_SERVICE_NAME": "usual"}, "usual", "1"),
        ({"OTEL_RESOURCE_ATTRIBUTES": "service.name=listed,service.version=2"}, "listed", "2"),
        ({"OTEL_SERVICE_NAME": "usual", "OTEL_RESOURCE_SERVICE_NAME": "ours"}, "ours", "1"),
    ],
)
def test_opentelemetrys_own_variables_name_the_service_unless_ours_does(variables, name, version):
    script = """
        from health import telemetry, tracing
        telemetry.start_telemetry("agenda", "1", with_metrics=False)
        with tracing.span("job"):
            pass
        telemetry.flush(30)
    """
    with OtlpReceiver() as receiver:
        run_script(script, OTEL_EXPORTER_OTLP_ENDPOINT=receiver.endpoint, **variables)
    resource = receiver.span("job").resource
    assert (resource["service.name"], resource["service.version"]) == (name, version)


def test_the_prometheus_metrics_of_all_processes_are_exported(received):
    status, duration = received.metric("readyz_check_status"), received.metric("readyz_check_duration_ms")
    assert (status.kind, status.point(dep="db", status="up").as_double) == ("sum", 2)
    point = duration.point(dep="db", status="up")
    assert (point.count, point.sum, point.HasField("min")) == (2, 7003, False)
    assert point.explicit_bounds == [1, 5, 10, 25, 50, 100, 250, 500, 1000, 2000, 5000]
    assert point.bucket_counts == [0, 1, *[0] * 9, 1]
    assert received.metric("agenda_waiting").point().as_double == 5


def test_a_frozen_collector_holds_up_neither_spans_nor_the_exit(silent_port):
    # An export outlasts the time that the script is allowed, so it ends only if nothing waits for one.
    printed = run_script(
        """
        from health import telemetry, tracing
        telemetry.start_telemetry("agenda", "1")
        for _ in range(1000):
            with tracing.span("job"):
                pass
        telemetry.flush(0.05)
        print("done")
        """,
        OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{silent_port}",
        OTEL_EXPORTER_OTLP_TIMEOUT="600",
    )
    assert printed == "done\n"
