# docs/operations.md says what to do about each alert. Test with: promtool test rules alerts.test.yml
groups:
  # Every server reports these from the database, so each rule takes one value for the installation.
  - name: agenda-cluster
    rules:
      - alert: AgendaFiringBehind
        expr: max by (cluster, namespace) (agenda_firing_behind_seconds) > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Triggers are {{ $value | humanizeDuration }} overdue. Is any Beat running?"

      - alert: AgendaNoExecutor
        expr: max by (cluster, namespace) (agenda_executors{state="ONLINE"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No executor is available, so no job can start.

      - alert: AgendaCompanyWithoutExecutor
        expr: |
          max by (cluster, namespace) (agenda_companies_without_executor) > 0
          and max by (cluster, namespace) (agenda_executors{state="ONLINE"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Companies that no available executor serves: {{ $value }}."

      - alert: AgendaDeadLettersGrowing
        expr: |
          max by (cluster, namespace) (agenda_dead_letters)
          - min by (cluster, namespace) (min_over_time(agenda_dead_letters[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "New dead letters in the last half hour: {{ $value }}."

      - alert: AgendaWorkWaiting
        expr: max by (cluster, namespace) (agenda_oldest_waiting_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An execution has been due for {{ $value | humanizeDuration }} and has not started."

      - alert: AgendaTriggerInError
        expr: max by (cluster, namespace) (agenda_triggers_in_error) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Triggers that a fault has stopped: {{ $value }}."

      # The age in seconds misses other roles' sessions and standbys, unless Agenda has pg_read_all_stats.
      - alert: AgendaOldSnapshot
        expr: |
          max by (cluster, namespace) (agenda_oldest_snapshot_seconds) > 3600
          or max by (cluster, namespace) (agenda_oldest_snapshot_transactions) > 500000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An old snapshot keeps PostgreSQL from removing dead rows.

  # Other services have `up`, `readyz_*` and `selfprobe_*` too. Agenda's are known by the name of the job or,
  # where all pods share one job, by the label app.kubernetes.io/name.
  - name: agenda-servers
    rules:
      # The range holds two samples at one scrape a minute. `for` is two minutes longer, so a deploy is silent:
      # a draining server reports no other check, and a start takes less than that.
      - alert: AgendaNotReady
        expr: |
          sum without (status) (
            rate(readyz_check_status{job=~"agenda.*", dep!="draining", status=~"down|degraded"}[3m])
            or
            rate(readyz_check_status{app_kubernetes_io_name="agenda", dep!="draining", status=~"down|degraded"}[3m])
          ) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not ready: {{ $labels.dep }} is failing."

      - alert: AgendaSelfProbeFailed
        expr: selfprobe_result{job=~"agenda.*"} == 0 or selfprobe_result{app_kubernetes_io_name="agenda"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has not reached {{ $labels.dep }} since it started."

      # Between its trials an open breaker shows as half-open, so this asks for "not closed".
      - alert: AgendaBreakerOpen
        expr: agenda_tenant_breaker_state{state="closed"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has stopped looking up companies, since lookups keep failing."

      - alert: AgendaGaugesUnreadable
        expr: min without (collector) (agenda_collector_up) == 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read its gauges, so the cluster's alerts may be blind."

      - alert: AgendaServerDown
        expr: up{job=~"agenda.*"} == 0 or up{app_kubernetes_io_name="agenda"} == 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: AgendaAllServersDown
        expr: absent(up{job=~"agenda.*"} == 1 or up{app_kubernetes_io_name="agenda"} == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No Agenda server answers scrapes.
