shared:
  semaphores: {sefaz: 2}
  alerts: [{to: ops@example.com, events: [executor_offline]}]
  members: [{group: oncall, role: viewer}]
templates:
  erp:
    vars: {cnpj: null}
    jobs:
      - name: closing
        params: {ledger: main}
        steps:
          - {name: extract, command: 'echo "{\"total\": 12}" > "$JOB_RESULT"', env: {CNPJ: {var: cnpj}}}
          - {name: books, command: echo "$TOTAL", env: {TOTAL: {result: extract.total}}, after: [extract], semaphores: [sefaz]}
      - name: payment
        command: echo paid
        wait_for: {approval: operator}
        alerts: [{to: {secret: ALERTS}, done_by: 20h}]
companies:
  default:
    use: [erp]
    concurrency: 20
    vars: {cnpj: "00123"}
    members: [{group: finance, role: operator}]
