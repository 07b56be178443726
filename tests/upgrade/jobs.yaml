semaphores: {erp: 1}
calendars:
  br:
    country: BR
    subdivision: SP
    optional: true
    closed: [2027-01-26]
    blackouts: [{start: "2027-02-01T00:00:00-03:00", end: "2027-02-01T04:00:00-03:00", reason: Manutenção}]
alerts:
  - to: {secret: ALERTS}
jobs:
  - name: fetch
    description: Pedidos da manhã
    command: echo "olá, $ERP_PASSWORD"
    env: {ERP_PASSWORD: {secret: ERP_PASSWORD}}
    tags: [ERP]
    semaphores: [erp]
    when_full: wait
    timeout: 10m
  - name: close
    python: books.close
    params: {account: bank}
    after: [fetch]
  - name: broken
    command: echo no such ledger >&2; exit 3
    retries: {attempts: 2, delay: 1s}
    alerts:
      - {to: {secret: ALERTS}, running_longer_than: 30m, no_success_for: 35d}
  - name: report
    command: echo report
    paused: true
    triggers:
      - {business_day: 5, time: "06:00", calendar: br, timezone: America/Sao_Paulo}
      - {name: tenth, cron: "0 0 8 10 * ?", calendar: br, on_closed_day: next, spread: 5m}
      - {every: 90m, misfire: skip}
      - {at: "2099-03-01T09:00:00-03:00"}
  - name: notify
    http: {url: "https://erp.example/hooks", headers: {Authorization: {secret: ERP_PASSWORD}}, body: {ready: true}}
    paused: true
  - name: recount
    task: stock.recount
    args: [7]
    paused: true
