# Airflow, PostgreSQL, MLflow and a Spark cluster on one host. See docs/deployment.md.
#
#   python3 deploy/write_env.py /path/to/folder/with/lookalike.yaml
#   docker compose up --build --wait

name: lookalike

x-image: &image
  build:
    context: .
    args:
      UID: ${LOOKALIKE_UID:?run deploy/write_env.py}
  init: true
  restart: unless-stopped

x-project: &project
  type: bind
  source: ${LOOKALIKE_PROJECT:?run deploy/write_env.py}
  target: /project

x-health: &health
  interval: 30s
  timeout: 30s
  retries: 5
  start_period: 120s

x-airflow-environment: &airflow-environment
  AIRFLOW__API__BASE_URL: http://127.0.0.1:${AIRFLOW_PORT:-8080}
  AIRFLOW__API__SECRET_KEY: ${AIRFLOW_SECRET_KEY:?run deploy/write_env.py}
  AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_JWT_SECRET:?run deploy/write_env.py}
  AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://airflow-api:8080/execution/
  AIRFLOW__CORE__EXECUTOR: LocalExecutor
  AIRFLOW__CORE__FERNET_KEY: ${AIRFLOW_FERNET_KEY:?run deploy/write_env.py}
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  AIRFLOW__CORE__PARALLELISM: ${AIRFLOW_PARALLELISM:-4}
  AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin,marketer:user
  AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /var/lookalike/airflow/passwords.json
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${POSTGRES_AIRFLOW_PASSWORD:?run deploy/write_env.py}@postgres/airflow
  AIRFLOW__SCHEDULER__MP_START_METHOD: forkserver
  AIRFLOW__SCHEDULER__MP_FORKSERVER_PRELOAD: airflow.executors.local_executor,lookalike.orchestration.preloading
  LOOKALIKE_CONFIG: /project/lookalike.yaml
  LOOKALIKE_ENGINE: spark
  LOOKALIKE_SPARK_MASTER: spark://spark-master:7077
  LOOKALIKE_MLFLOW_UI: http://127.0.0.1:${MLFLOW_PORT:-5000}
  LOOKALIKE_LATEST_AS_OF: ${LOOKALIKE_LATEST_AS_OF:-}
  LOOKALIKE_NOTIFIER: ${LOOKALIKE_NOTIFIER:-}
  LOOKALIKE_NOTIFIER_ARGUMENTS: ${LOOKALIKE_NOTIFIER_ARGUMENTS:-}
  LOOKALIKE_SCHEDULE: ${LOOKALIKE_SCHEDULE:-}
  LOOKALIKE_TASK_HOURS: ${LOOKALIKE_TASK_HOURS:-}
  LOOKALIKE_WAIT_HOURS: ${LOOKALIKE_WAIT_HOURS:-}
  MLFLOW_TRACKING_URI: http://mlflow:5000

x-airflow: &airflow
  <<: *image
  environment: *airflow-environment
  volumes:
    - *project
    - airflow-logs:/var/lookalike/airflow/logs
  depends_on:
    airflow-migrate: {condition: service_completed_successfully}

services:
  postgres:
    image: postgres:17.6-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/write_env.py}
      POSTGRES_AIRFLOW_PASSWORD: ${POSTGRES_AIRFLOW_PASSWORD:?run deploy/write_env.py}
      POSTGRES_MLFLOW_PASSWORD: ${POSTGRES_MLFLOW_PASSWORD:?run deploy/write_env.py}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *health
      # Over TCP, because the server that runs databases.sql answers on the socket and then stops.
      test: [CMD, pg_isready, --host, 127.0.0.1]

  mlflow:
    <<: *image
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --port=5000
      - --workers=2
      - --allowed-hosts=mlflow:5000,localhost:*,127.0.0.1:*
      - --artifacts-destination=/var/lookalike/mlflow
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://mlflow:${POSTGRES_MLFLOW_PASSWORD:?run deploy/write_env.py}@postgres/mlflow
      MLFLOW_ENABLE_AI_GATEWAY: "false"
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:${MLFLOW_PORT:-5000}:5000"]
    volumes: ["mlflow-artifacts:/var/lookalike/mlflow"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *health
      # /health would answer even if the name `mlflow` were refused or the database were gone.
      test: [CMD, curl, --fail, --silent, "http://mlflow:5000/api/2.0/mlflow/experiments/get?experiment_id=0"]

  spark-master:
    <<: *image
    command: [spark-class, org.apache.spark.deploy.master.Master, --host, spark-master, --webui-port, "8080"]
    environment:
      SPARK_MASTER_OPTS: -Dspark.master.rest.enabled=false -Dspark.ui.killEnabled=false
    ports: ["127.0.0.1:${SPARK_UI_PORT:-8081}:8080"]
    healthcheck:
      <<: *health
      test: [CMD, curl, --fail, --silent, "http://spark-master:8080/json/"]

  spark-worker:
    <<: *image
    command: [spark-class, org.apache.spark.deploy.worker.Worker, --webui-port, "8081", "spark://spark-master:7077"]
    environment:
      SPARK_WORKER_CORES: ${SPARK_WORKER_CORES:-2}
      SPARK_WORKER_MEMORY: ${SPARK_WORKER_MEMORY:-4g}
      SPARK_WORKER_DIR: /var/lookalike/spark
      SPARK_WORKER_OPTS: -Dspark.worker.cleanup.enabled=true
    deploy:
      replicas: ${SPARK_WORKERS:-2}
    volumes: [*project]
    depends_on:
      spark-master: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "curl --fail --silent http://$$(hostname):8081/json/ | grep -q spark://spark-master"]

  airflow-migrate:
    <<: *airflow
    command: [airflow, db, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  airflow-api:
    <<: *airflow
    command: [sh, -c, "python deploy/write_logins.py && exec airflow api-server --host 0.0.0.0 --port 8080"]
    environment:
      <<: *airflow-environment
      AIRFLOW_ADMIN_PASSWORD: ${AIRFLOW_ADMIN_PASSWORD:?run deploy/write_env.py}
      AIRFLOW_MARKETER_PASSWORD: ${AIRFLOW_MARKETER_PASSWORD:?run deploy/write_env.py}
    ports: ["127.0.0.1:${AIRFLOW_PORT:-8080}:8080"]
    healthcheck:
      <<: *health
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8080/api/v2/version"]

  airflow-dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]

  airflow-scheduler:
    <<: *airflow
    # Tasks run here, as Spark drivers. Their logs reach the UI through the shared volume.
    command: [airflow, scheduler, --skip-serve-logs]
    depends_on:
      airflow-api: {condition: service_healthy}
      mlflow: {condition: service_healthy}
      spark-worker: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local]

volumes:
  airflow-logs:
  mlflow-artifacts:
  postgres:
