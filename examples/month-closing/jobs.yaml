semaphores:
  erp: 1                      # The ERP takes one session at a time.

calendars:
  br: {country: BR, subdivision: SP}

alerts:
  - to: {secret: CLOSING_ALERTS}
    events: [failed, missed, recovered]

jobs:
  - name: fetch-ledger
    description: Last month's entries, from a server that is slow to wake
    python: closing.fetch_ledger
    retries: {attempts: 3, delay: 1s}
    triggers:
      - {cron: "0 2 1 * *", timezone: America/Sao_Paulo}

  - name: reconcile-bank
    python: closing.reconcile
    params: {account: bank}
    after: [fetch-ledger]
    semaphores: [erp]
    when_full: wait

  - name: reconcile-stock
    python: closing.reconcile
    params: {account: stock}
    after: [fetch-ledger]
    semaphores: [erp]
    when_full: wait

  - name: close-books
    python: closing.close_books
    after: [reconcile-bank, reconcile-stock]
    semaphores: [erp]
    when_full: wait

  - name: report
    description: The month's balances, for the board
    python: closing.report
    triggers:
      - {business_day: 5, time: "06:00", calendar: br, timezone: America/Sao_Paulo}
    alerts:
      - to: {secret: CLOSING_ALERTS}
        running_longer_than: 30m
        no_success_for: 35d
