# The rules as Prometheus's standard Helm chart runs them on deploy/kubernetes: one scrape and one evaluation a
# minute, one job for every annotated pod, and each pod's labels on its series.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: our pods that answer are silent, and another service's neither alert nor hide an outage
    interval: 1m
    input_series:
      - series: 'up{job="kubernetes-pods", namespace="jobs", app_kubernetes_io_name="agenda", pod="web-1", instance="web:8000"}'
        values: 1x10 0x10
      - series: 'up{job="kubernetes-pods", namespace="jobs", app_kubernetes_io_name="agenda", pod="worker-0", instance="worker:4007"}'
        values: 1x5 0x15
      - series: 'up{job="kubernetes-pods", namespace="jobs", app_kubernetes_io_name="billing", pod="billing-1", instance="billing:80"}'
        values: 0x10 1x10
    alert_rule_test:
      - {eval_time: 5m, alertname: AgendaAllServersDown}
      - {eval_time: 10m, alertname: AgendaAllServersDown}
      - {eval_time: 5m, alertname: AgendaServerDown}
      - eval_time: 10m
        alertname: AgendaServerDown
        exp_alerts:
          - exp_labels:
              {severity: warning, job: "kubernetes-pods", namespace: "jobs", app_kubernetes_io_name: "agenda", pod: "worker-0", instance: "worker:4007"}
            exp_annotations: {summary: "worker:4007 does not answer scrapes."}
      - eval_time: 15m
        alertname: AgendaAllServersDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No Agenda server answers scrapes.}

  - name: a dependency that fails alerts until it is back, also when a scrape is missed
    interval: 1m
    input_series:
      - series: 'readyz_check_status{job="kubernetes-pods", namespace="jobs", app_kubernetes_io_name="agenda", pod="web-1", instance="web:8000", dep="redis", status="down"}'
        values: 12 24 36 _ 60+12x6 132x10
      - series: 'readyz_check_status{job="kubernetes-pods", namespace="jobs", app_kubernetes_io_name="billing", pod="billing-1", instance="billing:80", dep="redis", status="down"}'
        values: 12+12x20
    alert_rule_test:
      - {eval_time: 4m, alertname: AgendaNotReady}
      - eval_time: 7m
        alertname: AgendaNotReady
        exp_alerts:
          - exp_labels:
              {severity: critical, job: "kubernetes-pods", namespace: "jobs", app_kubernetes_io_name: "agenda", pod: "web-1", instance: "web:8000", dep: "redis"}
            exp_annotations: {summary: "web:8000 is not ready: redis is failing."}
      - {eval_time: 14m, alertname: AgendaNotReady}

  - name: a start that spans three scrapes and a long drain are silent
    interval: 1m
    input_series:
      - series: 'readyz_check_status{job="kubernetes-pods", namespace="jobs", app_kubernetes_io_name="agenda", pod="worker-0", instance="worker:4007", dep="executor", status="down"}'
        values: 1 13 15x10
      - series: 'readyz_check_status{job="kubernetes-pods", namespace="jobs", app_kubernetes_io_name="agenda", pod="web-1", instance="web:8000", dep="draining", status="down"}'
        values: 12+12x12
    alert_rule_test:
      - {eval_time: 4m, alertname: AgendaNotReady}
      - {eval_time: 5m, alertname: AgendaNotReady}
      - {eval_time: 6m, alertname: AgendaNotReady}
      - {eval_time: 7m, alertname: AgendaNotReady}

  - name: a self-probe that stays at 0, and gauges that cannot be read
    interval: 1m
    input_series:
      - series: 'selfprobe_result{job="kubernetes-pods", namespace="jobs", app_kubernetes_io_name="agenda", pod="worker-0", instance="worker:4007", dep="postgres"}'
        values: 0x5
      - series: 'selfprobe_result{job="kubernetes-pods", namespace="jobs", app_kubernetes_io_name="agenda", pod="web-1", instance="web:8000", dep="postgres"}'
        values: 0 1x4
      - series: 'selfprobe_result{job="kubernetes-pods", namespace="jobs", app_kubernetes_io_name="billing", pod="billing-1", instance="billing:80", dep="postgres"}'
        values: 0x5
      - series: 'agenda_collector_up{job="kubernetes-pods", namespace="jobs", app_kubernetes_io_name="agenda", pod="worker-0", instance="worker:4007", collector="ClusterGauges"}'
        values: 0x5
    alert_rule_test:
      - eval_time: 3m
        alertname: AgendaSelfProbeFailed
        exp_alerts:
          - exp_labels:
              {severity: critical, job: "kubernetes-pods", namespace: "jobs", app_kubernetes_io_name: "agenda", pod: "worker-0", instance: "worker:4007", dep: "postgres"}
            exp_annotations: {summary: "worker:4007 has not reached postgres since it started."}
      - eval_time: 4m
        alertname: AgendaGaugesUnreadable
        exp_alerts:
          - exp_labels:
              {severity: warning, job: "kubernetes-pods", namespace: "jobs", app_kubernetes_io_name: "agenda", pod: "worker-0", instance: "worker:4007"}
            exp_annotations: {summary: "worker:4007 cannot read its gauges, so the cluster's alerts may be blind."}
