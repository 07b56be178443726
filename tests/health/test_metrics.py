import pytest
from prometheus_client.core import GaugeMetricFamily

from health import metrics
from health.endpoints import Tenancy
from health.metrics_folder import share_metrics
from health.probes import Probe
from tests.health.conftest import client_of, make_health, run_script

pytestmark = pytest.mark.usefixtures("patient")


def values(text):
    return {
        series: float(value)
        for series, _, value in (line.rpartition(" ") for line in text.splitlines() if line[0] != "#")
    }


def test_the_contract_metrics_have_their_exact_names_types_and_buckets():
    client = client_of(make_health(Probe("counted", lambda: None)))
    client.get("/readyz")
    client.get("/readyz")
    text = client.get("/metrics").text
    assert "# TYPE readyz_check_status counter\n" in text
    assert "# TYPE readyz_check_duration_ms histogram\n" in text
    assert "# TYPE selfprobe_result gauge\n" in text
    assert "readyz_check_status_" not in text
    assert values(text)['readyz_check_status{dep="counted",status="up"}'] == 2
    buckets = [
        series
        for series in values(text)
        if series.startswith('readyz_check_duration_ms_bucket{dep="counted"')
    ]
    bounds = [float(series.split('"')[3]) for series in buckets]
    assert bounds == [1, 5, 10, 25, 50, 100, 250, 500, 1000, 2000, 5000, float("inf")]


def test_draining_is_counted():
    series = 'readyz_check_status{dep="draining",status="down"}'
    client = client_of(make_health(draining=lambda: True))
    before = values(client.get("/metrics").text).get(series, 0)
    client.get("/readyz")
    assert values(client.get("/metrics").text)[series] == before + 1


def test_companies_cannot_make_labels_without_end(monkeypatch):
    monkeypatch.setattr(metrics, "_company_labels", set())
    client = client_of(make_health(tenancy=Tenancy(lambda tenant: [Probe(f"own_{tenant}", lambda: None)])))
    for number in range(metrics.MOST_COMPANY_LABELS + 10):
        client.get(f"/readyz/tenant/{number}")
    seen = values(client.get("/metrics").text)
    assert (
        sum(series.startswith('readyz_check_status{dep="own_') for series in seen)
        == metrics.MOST_COMPANY_LABELS
    )
    assert seen['readyz_check_status{dep="other",status="up"}'] >= 10


def test_a_collector_that_fails_or_blocks_is_reported_and_the_rest_is_served(monkeypatch, thaw):
    class Good:
        def collect(self):
            yield GaugeMetricFamily("agenda_good", "", 7)

    class Failing:
        def collect(self):
            yield GaugeMetricFamily("agenda_half", "", 1)
            raise OSError

    class Garbled:
        def collect(self):
            yield GaugeMetricFamily("agenda_garbled", "", "many")

    class Frozen:
        def collect(self):
            thaw.wait()
            return []

    seen = values(metrics.exposition([Good(), Failing(), Garbled(), Frozen()]).decode())
    assert {series: value for series, value in seen.items() if "collector" in series} == {
        'agenda_collector_up{collector="Good"}': 1,
        'agenda_collector_up{collector="Failing"}': 0,
        'agenda_collector_up{collector="Garbled"}': 0,
        'agenda_collector_up{collector="Frozen"}': 0,
    }
    assert seen["agenda_good"] == 7
    assert "agenda_half" not in seen


def test_sharing_too_late_is_an_error(tmp_path):
    with pytest.raises(RuntimeError, match="must be called before"):
        share_metrics(tmp_path)


def test_a_roles_processes_add_up_and_a_restart_starts_afresh(tmp_path):
    (tmp_path / "counter_1.db").write_text("left by the last run")
    (tmp_path / "notes.db").write_text("not ours")
    text = run_script(
        """
        import os, sys, threading, time
        from prometheus_client import Gauge  # As a project's settings might.
        from health.metrics_folder import forget_process, share_metrics
        share_metrics(sys.argv[1])
        from health import metrics

        def in_child(work):
            if (pid := os.fork()) == 0:
                work()
                os._exit(0)
            os.waitpid(pid, 0)
            return pid

        def keep_probing():
            while True:
                metrics.record_check("busy", "up", 1)

        metrics.record_self_probe("db", up=True)
        metrics.record_check("db", "up", 3)
        forget_process(in_child(lambda: metrics.record_self_probe("gone", up=True)))
        forget_process(in_child(lambda: Gauge("of_a_job", "", multiprocess_mode="livesum").set(1)))
        threading.Thread(target=keep_probing, daemon=True).start()
        for _ in range(20):
            in_child(lambda: metrics.record_check("db", "up", 30))
        print("cpu_of_main", time.process_time(), flush=True)
        in_child(lambda: os.write(1, metrics.exposition()))
        """,
        tmp_path,
    )
    seen = values(text)
    assert seen['readyz_check_status{dep="db",status="up"}'] == 21
    assert seen['readyz_check_duration_ms_sum{dep="db",status="up"}'] == 603
    assert seen['selfprobe_result{dep="db"}'] == 1
    assert seen['selfprobe_result{dep="gone"}'] == 1
    assert "of_a_job" not in seen
    assert seen["process_cpu_seconds_total"] > seen["cpu_of_main"] - 0.03  # Linux counts in hundredths.
    assert seen["process_resident_memory_bytes"] > 0
    assert 'python_gc_collections_total{generation="0"}' in seen
    assert "python_info{" in text
    assert (tmp_path / "notes.db").exists()
