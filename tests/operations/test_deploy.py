"""The files in deploy/ that need no running site."""

import os
import subprocess
import sys
from pathlib import Path
from uuid import UUID

import pytest
import yaml

from health.probes import DEFAULT_DEADLINE
from scheduler_project.config import load_config
from scheduler_project.processes.supervisor import longest_stop
from tests.operations.rig import DEPLOY

FOLDER = DEPLOY / "kubernetes"
RESOURCES = {
    resource["kind"]: resource
    for name in yaml.safe_load((FOLDER / "kustomization.yaml").read_text())["resources"]
    for resource in yaml.safe_load_all((FOLDER / name).read_text())
}
SECRET = {
    "DATABASE_URL": "postgresql://db/agenda",
    "BROKER_URL": "redis://broker",
    "AGENDA_SECRET_KEY": "k" * 50,
}


def pod_of(kind):
    return RESOURCES[kind]["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    "arguments",
    ["check config prometheus.yml", "test rules alerts.test.yml", "test rules alerts.kubernetes.test.yml"],
)
def test_promtool_passes(arguments):
    done = subprocess.run(
        ["promtool", *arguments.split()], cwd=DEPLOY / "prometheus", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_pod_is_scraped_and_has_the_label_that_the_rules_select(kind):
    metadata = RESOURCES[kind]["spec"]["template"]["metadata"]
    [container] = pod_of(kind)["containers"]
    assert metadata["annotations"]["prometheus.io/scrape"] == "true"
    assert int(metadata["annotations"]["prometheus.io/port"]) == container["ports"][0]["containerPort"]
    selector = f'app_kubernetes_io_name="{metadata["labels"]["app.kubernetes.io/name"]}"'
    groups = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"]
    by_job = [rule["expr"] for group in groups for rule in group["rules"] if "job=" in rule["expr"]]
    assert by_job
    assert [expression for expression in by_job if selector not in expression] == []


@pytest.mark.parametrize(("kind", "port"), [("Deployment", "port"), ("StatefulSet", "health_port")])
def test_a_pods_probes_and_grace_fit_its_settings(tmp_path, kind, port):
    local = {"AGENDA_HOME": str(tmp_path), "AGENDA_CONFIG": os.devnull}
    config = load_config(RESOURCES["ConfigMap"]["data"] | SECRET | local)
    [container] = pod_of(kind)["containers"]
    [listening], readiness = container["ports"], container["readinessProbe"]
    assert listening["containerPort"] == getattr(config, port)
    assert [container[f"{probe}Probe"]["httpGet"] for probe in ("startup", "liveness", "readiness")] == [
        {"path": path, "port": listening["name"]} for path in ("/health", "/health", "/readyz")
    ]
    assert readiness["timeoutSeconds"] > DEFAULT_DEADLINE
    assert readiness["periodSeconds"] * readiness["failureThreshold"] < config.readyz_drain_delay_sec
    assert pod_of(kind)["terminationGracePeriodSeconds"] > longest_stop(config)


def test_a_workers_uuid_follows_from_its_pod(tmp_path):
    stand_in = tmp_path / "agenda"
    stand_in.write_text('#!/bin/sh\necho "$AGENDA_EXECUTOR_UUID"\n')
    stand_in.chmod(0o755)
    [container] = pod_of("StatefulSet")["containers"]

    def uuid_of(**metadata):
        env = {
            each["name"]: metadata[each["valueFrom"]["fieldRef"]["fieldPath"].removeprefix("metadata.")]
            for each in container["env"]
        }
        env["PATH"] = f"{tmp_path}:{Path(sys.executable).parent}:{os.defpath}"
        return UUID(subprocess.check_output(container["args"], env=env, text=True).strip())

    pods = [
        ("agenda-worker-0", "a"),
        ("agenda-worker-0", "a"),
        ("agenda-worker-1", "a"),
        ("agenda-worker-0", "b"),
    ]
    first, again, *others = (uuid_of(name=name, namespace=namespace) for name, namespace in pods)
    assert first == again
    assert len({first, *others}) == 3
