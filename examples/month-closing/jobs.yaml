semaphores:
  erp: 1                      # The ERP takes one session at a time.

calendars:
  banks: {country: BR, optional: [Carnaval, Corpus Christi]}

jobs:
  - name: closing
    description: Last month's books, from the ERP and the bank to the board
    params: {ledger: main}
    triggers:
      - {business_day: 1, time: "02:00", calendar: banks, timezone: America/Sao_Paulo}
    alerts:
      - to: {secret: CLOSING_ALERTS}
        events: [failed, missed, approval_needed, succeeded]
        done_by: "08:00"
    steps:
      - name: erp
        description: The month's entries, from a server that is slow to wake
        python: closing.extract
        params: {ledger: {param: ledger}}
        semaphores: [erp]
        retries: {attempts: 3, delay: 1s}

      - name: bank
        description: Adds up the bank's return files
        command: |
          echo "$JOB_FILES" | xargs -d '\n' cat | awk '{total += $1} END {printf "{\"total\": %d}", total}' > "$JOB_RESULT"
        wait_for: {file: inbox/RET*.txt, stable_for: 2s}
        start_deadline: 4h

      - name: books
        python: closing.close_books
        params: {month: {result: erp.month}, erp: {result: erp.total}, bank: {result: bank.total}}
        semaphores: [erp]
        after: [erp, bank]

      - name: send
        description: The balance goes to the board, once somebody has looked at it
        command: 'echo "Sent: $MONTH closed at $BALANCE"'
        env: {MONTH: {result: erp.month}, BALANCE: {result: books.balance}}
        wait_for: {approval: operator}
        after: [books]

      - name: tidy
        description: So that the next month waits for a file of its own
        command: find inbox -name 'RET*.txt' -print -delete
        after: [send]
        when: always
