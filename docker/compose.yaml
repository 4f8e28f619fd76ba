# The whole stack on one machine. Ports are on loopback, and there are no default passwords: see env.example.
x-govern: &govern
  image: mlflow-govern
  build: {context: .., dockerfile: docker/Dockerfile}
  restart: unless-stopped

x-ledger: &ledger postgresql+psycopg://govern:${POSTGRES_PASSWORD:?}@postgres:5432/govern
x-prefect-login: &prefect-login admin:${PREFECT_PASSWORD:?}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment: {POSTGRES_USER: govern, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?}"}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, govern]
      interval: 3s
      retries: 40

  mlflow:
    <<: *govern
    command: [sh, /opt/govern/mlflow.sh]
    environment:
      MLFLOW_HOST: 0.0.0.0
      MLFLOW_PORT: 5000
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,127.0.0.1:5000,localhost:5000
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://govern:${POSTGRES_PASSWORD:?}@postgres:5432/mlflow
      MLFLOW_ARTIFACTS_DESTINATION: /data/artifacts
      AUTH_DATABASE_URL: postgresql+psycopg://govern:${POSTGRES_PASSWORD:?}@postgres:5432/mlflow_auth
      MLFLOW_ADMIN_PASSWORD: ${MLFLOW_ADMIN_PASSWORD:?}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_SECRET_KEY:?}
      GOVERN_LEDGER: *ledger
    ports: ["127.0.0.1:5000:5000"]
    volumes: ["artifacts:/data"]
    depends_on: {postgres: {condition: service_healthy}}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]
      interval: 5s
      retries: 40

  prefect:
    <<: *govern
    command: [prefect, server, start]
    environment:
      PREFECT_SERVER_API_HOST: 0.0.0.0
      PREFECT_SERVER_API_PORT: 4200
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /data/ui
      PREFECT_SERVER_API_AUTH_STRING: *prefect-login
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://govern:${POSTGRES_PASSWORD:?}@postgres:5432/prefect
    ports: ["127.0.0.1:4200:4200"]
    depends_on: {postgres: {condition: service_healthy}}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 40

  worker:
    <<: *govern
    command: [sh, /opt/govern/worker.sh]
    environment:
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: *prefect-login
      MLFLOW_TRACKING_URI: http://mlflow:5000
      MLFLOW_TRACKING_USERNAME: admin
      MLFLOW_TRACKING_PASSWORD: ${MLFLOW_ADMIN_PASSWORD:?}
      GOVERN_LEDGER: *ledger
      SMTP_URL: smtp://mail:1025?tls=off
    volumes: ["${GOVERN_PROJECT:?}:/project"]
    depends_on:
      mlflow: {condition: service_healthy}
      prefect: {condition: service_healthy}

  mail:                                  # catches alerts and prints them: docker compose logs mail
    <<: *govern
    command: [python, -u, -m, aiosmtpd, --nosetuid, --listen, "0.0.0.0:1025"]

volumes:
  postgres:
  artifacts:
