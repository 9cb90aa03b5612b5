# payonce, PostgreSQL and the sandbox provider. docs/install.md says how to start it.
name: payonce

services:
  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17}
    environment:
      POSTGRES_USER: payonce
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?set it in .env}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, payonce]
      interval: 2s
      retries: 30

  sandbox:
    build: .
    command: [sandbox, --listen, "0.0.0.0:8090"]
    ports: ["127.0.0.1:8090:8090"]
    healthcheck:
      test: [CMD, curl, -fsS, "http://127.0.0.1:8090/sandbox/ledger/summary"]

  gateway:
    build: .
    depends_on:
      postgres: { condition: service_healthy }
      sandbox: { condition: service_started }
    environment:
      DATABASE_URL: postgres://payonce:${DATABASE_PASSWORD}@postgres/payonce
      ADMIN_TOKEN: ${ADMIN_TOKEN:?set it in .env}
      SECRET_KEY: ${SECRET_KEY:?set it in .env}
    volumes: ["./config/compose.toml:/etc/payonce/payonce.toml:ro"]
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8081:8081"]
    stop_grace_period: 30s # above server.shutdown_timeout

volumes:
  database:
