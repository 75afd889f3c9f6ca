# A study on this machine's GPUs, tracked by an MLflow server on PostgreSQL at http://localhost:5000.
# In study.toml, set uri = "http://mlflow:5000" under [tracking]. Then, in this folder:
#   (umask 077; echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" > .env)
#   OWNER=$(id -u) DATA=/path/with/study/and/images STUDY=bladder docker compose up --build
name: augsweep

services:
  study:
    image: augsweep
    pull_policy: never
    command: [augsweep, run, "${DATA}/${STUDY:?name the study's folder in DATA}"]
    volumes:
      # At its own path, so that absolute paths in study.toml mean the same as outside.
      - "${DATA:?give the absolute path of the folder that holds the study and its images}:${DATA}"
      - "${DATA}:/data"
    init: true
    shm_size: 1gb
    stop_grace_period: 30s
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]
    depends_on:
      mlflow: {condition: service_healthy}

  mlflow:
    image: augsweep
    pull_policy: build
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args: {UID: "${OWNER:-1000}"}
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --workers=1
      - --allowed-hosts=mlflow:5000,localhost:*,127.0.0.1:*
      - --backend-store-uri=postgresql+psycopg2://mlflow@postgres/mlflow
      - --artifacts-destination=/artifacts
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password}
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:5000:5000"]
    volumes: [artifacts:/artifacts]
    networks: [default, database]
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, --quiet, --output-document=/dev/null, http://127.0.0.1:5000/health]
      interval: 5s
      start_period: 2m
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes: [postgres:/var/lib/postgresql/data]
    networks: [database]
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 5s
      start_period: 1m

networks:
  database: {internal: true}

volumes:
  artifacts:
  postgres:
