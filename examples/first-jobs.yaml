# A few harmless jobs for a first run. Change them, then: agenda apply examples/first-jobs.yaml
semaphores:
  disk: 1

jobs:
  - name: hello
    description: Says hello, so that history has something to show at once
    command: echo "Hello from $JOB_EXECUTOR, for the slot of $JOB_SCHEDULED_AT"
    triggers:
      - every: 10s

  - name: disk-space
    description: Free space on this server
    command: df -h .
    semaphores: [disk]
    timeout: 30s
    triggers:
      - cron: "* * * * *"

  - name: disk-report
    description: Runs each time that disk-space has succeeded
    command: echo "Disk space was checked at $(date)"
    after: [disk-space]

  - name: second-try
    description: Fails on its first attempt, and succeeds on the retry
    command: echo "Attempt $JOB_ATTEMPT"; test "$JOB_ATTEMPT" -gt 1
    retries: {attempts: 3, delay: 5s}
    triggers:
      - cron: "*/5 * * * *"
