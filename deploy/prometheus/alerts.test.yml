rule_files: [alerts.yml]
evaluation_interval: 30s

tests:
  - name: firing that stays behind alerts once for the cluster, and a short lag does not
    interval: 30s
    input_series:
      - {series: 'agenda_firing_behind_seconds{instance="a"}', values: 0 45 0 0 30+30x10}
      - {series: 'agenda_firing_behind_seconds{instance="b"}', values: 0 45 0 0 30+30x10}
    alert_rule_test:
      - {eval_time: 90s, alertname: AgendaFiringBehind}
      - eval_time: 210s
        alertname: AgendaFiringBehind
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Triggers are 2m 0s overdue. Is any Beat running?"}

  - name: a restart of the only executor is silent, and its absence is one alert
    input_series:
      - {series: 'agenda_executors{instance="a", state="ONLINE"}', values: 1 0 1 0x5}
      - {series: 'agenda_executors{instance="a", state="OFFLINE"}', values: 0 1 0 1x5}
      - {series: 'agenda_companies_without_executor{instance="a"}', values: 0 2 0 2x5}
    interval: 1m
    alert_rule_test:
      - {eval_time: 2m, alertname: AgendaNoExecutor}
      - {eval_time: 6m, alertname: AgendaCompanyWithoutExecutor}
      - eval_time: 6m
        alertname: AgendaNoExecutor
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No executor is available, so no job can start."}

  - name: a company whose own executor is away, work that waits, and a faulty trigger
    interval: 1m
    input_series:
      - {series: 'agenda_executors{instance="a", state="ONLINE"}', values: 1x30}
      - {series: 'agenda_companies_without_executor{instance="a"}', values: 0x4 1x25}
      - {series: 'agenda_oldest_waiting_seconds{instance="a"}', values: 0+60x30}
      - {series: 'agenda_triggers_in_error{instance="a"}', values: 0x14 3x15}
    alert_rule_test:
      - {eval_time: 4m, alertname: AgendaCompanyWithoutExecutor}
      - {eval_time: 15m, alertname: AgendaWorkWaiting}
      - {eval_time: 15m, alertname: AgendaTriggerInError}
      - eval_time: 25m
        alertname: AgendaCompanyWithoutExecutor
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Companies that no available executor serves: 1."}
      - eval_time: 25m
        alertname: AgendaWorkWaiting
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: An execution has been due for 25m 0s and has not started.}
      - eval_time: 25m
        alertname: AgendaTriggerInError
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Triggers that a fault has stopped: 3."}

  - name: a snapshot alerts by either of its ages, and a dump of half an hour does not
    interval: 1m
    input_series:
      - {series: 'agenda_oldest_snapshot_seconds{instance="a"}', values: 0+60x30 0+60x90 0x50}
      - {series: 'agenda_oldest_snapshot_transactions{instance="a"}', values: 9000x150 600000x20}
    alert_rule_test:
      - {eval_time: 30m, alertname: AgendaOldSnapshot}
      - {eval_time: 141m, alertname: AgendaOldSnapshot}
      - eval_time: 111m
        alertname: AgendaOldSnapshot
        exp_alerts: &old_snapshot
          - exp_labels: {severity: warning}
            exp_annotations: {summary: An old snapshot keeps PostgreSQL from removing dead rows.}
      - {eval_time: 161m, alertname: AgendaOldSnapshot, exp_alerts: *old_snapshot}

  - name: only new dead letters alert, not old ones, a new server or a dismissal
    interval: 5m
    input_series:
      - {series: 'agenda_dead_letters{instance="a"}', values: 7 7 7 4 6x10}
      - {series: 'agenda_dead_letters{instance="b"}', values: _ _ 7 4 6x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: AgendaDeadLettersGrowing}
      - {eval_time: 15m, alertname: AgendaDeadLettersGrowing}
      - eval_time: 20m
        alertname: AgendaDeadLettersGrowing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "New dead letters in the last half hour: 2."}
      - {eval_time: 55m, alertname: AgendaDeadLettersGrowing}

  - name: a failing dependency alerts, and a drain, a start or another service does not
    interval: 15s
    input_series:
      - series: 'readyz_check_status{job="agenda-web", instance="a", dep="redis", status="down"}'
        values: 1+3x40
      - series: 'readyz_check_status{job="agenda-web", instance="a", dep="postgres", status="up"}'
        values: 1+3x40
      - series: 'readyz_check_status{job="agenda-web", instance="b", dep="draining", status="down"}'
        values: 1+3x40
      - series: 'readyz_check_status{job="agenda-worker", instance="c", dep="executor", status="down"}'
        values: 1+3x3 10x36
      - series: 'readyz_check_status{job="billing", instance="d", dep="redis", status="down"}'
        values: 1+3x40
    alert_rule_test:
      - {eval_time: 4m, alertname: AgendaNotReady}
      - eval_time: 6m
        alertname: AgendaNotReady
        exp_alerts:
          - exp_labels: {severity: critical, job: agenda-web, instance: a, dep: redis}
            exp_annotations: {summary: "a is not ready: redis is failing."}

  - name: a self-probe that stays at 0 alerts, and one that passes late does not
    interval: 1m
    input_series:
      - {series: 'selfprobe_result{job="agenda-worker", instance="a", dep="postgres"}', values: 0x5}
      - {series: 'selfprobe_result{job="agenda-worker", instance="b", dep="postgres"}', values: 0 1x4}
    alert_rule_test:
      - eval_time: 3m
        alertname: AgendaSelfProbeFailed
        exp_alerts:
          - exp_labels: {severity: critical, job: agenda-worker, instance: a, dep: postgres}
            exp_annotations: {summary: a has not reached postgres since it started.}

  - name: a breaker that does not close alerts, and one whose first trial passes does not
    interval: 30s
    input_series:
      - {series: 'agenda_tenant_breaker_state{instance="a", state="closed"}', values: 1 0x6}
      - {series: 'agenda_tenant_breaker_state{instance="b", state="closed"}', values: 1 0 1x5}
    alert_rule_test:
      - eval_time: 2m
        alertname: AgendaBreakerOpen
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, state: closed}
            exp_annotations: {summary: "a has stopped looking up companies, since lookups keep failing."}

  - name: servers that go blind or silent
    interval: 1m
    input_series:
      - {series: 'up{job="agenda-web", instance="a"}', values: 1x5 0x5}
      - {series: 'up{job="agenda-worker", instance="b"}', values: 0x11}
      - {series: 'agenda_collector_up{job="agenda-web", instance="a", collector="ClusterGauges"}', values: 0x5}
      - {series: 'agenda_collector_up{job="agenda-web", instance="a", collector="BreakerGauge"}', values: 1x5}
    alert_rule_test:
      - {eval_time: 1m, alertname: AgendaGaugesUnreadable}
      - {eval_time: 5m, alertname: AgendaAllServersDown}
      - eval_time: 5m
        alertname: AgendaGaugesUnreadable
        exp_alerts:
          - exp_labels: {severity: warning, job: agenda-web, instance: a}
            exp_annotations: {summary: "a cannot read its gauges, so the cluster's alerts may be blind."}
      - eval_time: 5m
        alertname: AgendaServerDown
        exp_alerts:
          - exp_labels: {severity: warning, job: agenda-worker, instance: b}
            exp_annotations: {summary: b does not answer scrapes.}
      - eval_time: 10m
        alertname: AgendaAllServersDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No Agenda server answers scrapes.}
