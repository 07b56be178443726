# A cluster on one machine. docs/deployment.md shows how to make the three secrets in .env.
name: agenda

x-environment: &environment
  DATABASE_URL: postgres://agenda:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/agenda
  BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
  AGENDA_SECRET_KEY: ${AGENDA_SECRET_KEY:?set it in .env}
  AGENDA_HA_ENABLED: "true"
  AGENDA_TIMEZONE: ${AGENDA_TIMEZONE:-UTC}

x-server: &server
  build: .
  restart: unless-stopped
  # Above the longest drain, which is 57 s with the default settings.
  stop_grace_period: 70s
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-patience: &patience
  interval: 10s
  timeout: 5s
  retries: 3
  start_period: 60s

x-executor: &executor
  <<: *server
  command: [agenda, up, --no-web]
  healthcheck:
    <<: *patience
    test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:4007/readyz')"]

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: agenda
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      <<: *patience
      # Over TCP: while it sets up its data, it already answers on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, agenda]

  redis:
    image: redis:7
    restart: unless-stopped
    # It holds nothing that needs to be kept.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      <<: *patience
      test: [CMD, redis-cli, -e, -p, "6379", ping]

  # Its log shows the first admin's password.
  migrate:
    build: .
    command: [agenda, migrate]
    environment: *environment
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *server
    command: [agenda, web]
    environment:
      <<: *environment
      AGENDA_ALLOWED_HOSTS: web
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/readyz')"]

  executor-a:
    <<: *executor
    environment:
      <<: *environment
      AGENDA_EXECUTOR_NAME: executor-a
      AGENDA_EXECUTOR_UUID: 0a9e7d1c-3b52-4f6a-8c14-5d20e6b7f30a
    volumes: [executor-a:/var/lib/agenda]

  executor-b:
    <<: *executor
    environment:
      <<: *environment
      AGENDA_EXECUTOR_NAME: executor-b
      AGENDA_EXECUTOR_UUID: 0b4c81f6-72de-49a3-b5e8-9f13c7a2d60b
    volumes: [executor-b:/var/lib/agenda]

# An executor's home proves, after a restart, that its previous boot is dead.
volumes:
  postgres:
  executor-a:
  executor-b:
