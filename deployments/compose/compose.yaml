# ./make-secrets.sh && docker compose up --build --detach
name: seaglass

x-image: &image
  image: seaglass:0.2.0.dev0
  build:
    context: ../..
    dockerfile: deployments/Dockerfile
  init: true
  restart: unless-stopped

x-no-telemetry: &no-telemetry
  DO_NOT_TRACK: "1"
  PREFECT_SERVER_ANALYTICS_ENABLED: "false"
  PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
  MLFLOW_DISABLE_TELEMETRY: "true"
  MLFLOW_MODEL_CATALOG_URI: ""

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: seaglass # a name, which SeaweedFS logs
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run make-secrets.sh}

x-s3-client: &s3-client
  <<: *s3-keys
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_EC2_METADATA_DISABLED: "true"

x-runs-flows: &runs-flows
  <<: *image
  environment:
    <<: [*no-telemetry, *s3-client]
    PREFECT_API_URL: http://prefect:4200/api
    PREFECT_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?run make-secrets.sh}
    PREFECT_UI_URL: http://127.0.0.1:4200
    MLFLOW_TRACKING_URI: http://mlflow:5000
    MLFLOW_TRACKING_USERNAME: admin
    MLFLOW_TRACKING_PASSWORD: ${MLFLOW_PASSWORD:?run make-secrets.sh}
    SEAGLASS_MLFLOW_UI_URL: http://127.0.0.1:5000
    SEAGLASS_LEDGER_URL: postgresql+psycopg://ledger:${LEDGER_DATABASE_PASSWORD:?run make-secrets.sh}@postgres/ledger
    SEAGLASS_RUNS: s3://seaglass/runs
    SEAGLASS_WORK: s3://seaglass-private/work
    SEAGLASS_CLUSTERS: /srv/clusters.toml
  volumes:
    - ./secrets/tls:/srv/tls:ro
    - ./clusters.toml:/srv/clusters.toml:ro
    - ../prefect.yaml:/srv/prefect.yaml:ro

x-health: &health
  interval: 5s
  start_period: 5m # the first start migrates a database

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make-secrets.sh}
      PREFECT_DATABASE_PASSWORD: ${PREFECT_DATABASE_PASSWORD:?run make-secrets.sh}
      MLFLOW_DATABASE_PASSWORD: ${MLFLOW_DATABASE_PASSWORD:?run make-secrets.sh}
      LEDGER_DATABASE_PASSWORD: ${LEDGER_DATABASE_PASSWORD:?run make-secrets.sh}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *health
      test: pg_isready --host postgres --username postgres

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    entrypoint: [weed]
    # Only the S3 gateway asks for keys, so the rest stays on the container's loopback.
    command: >-
      server -dir=/srv/s3 -ip=127.0.0.1 -volume.max=0 -master.volumeSizeLimitMB=256
      -master.telemetry=false -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
      -s3.allowedOrigins=http://127.0.0.1:8333
    environment: *s3-keys
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/srv/s3"]
    healthcheck:
      <<: *health
      test: wget -q -O /dev/null http://127.0.0.1:8333/healthz

  prefect:
    <<: *image
    command: prefect server start --host 0.0.0.0
    environment:
      <<: *no-telemetry
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${PREFECT_DATABASE_PASSWORD:?run make-secrets.sh}@postgres/prefect
      PREFECT_SERVER_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?run make-secrets.sh}
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /srv/seaglass/ui
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
    ports: ["127.0.0.1:4200:4200"]
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: python -c "import httpx; httpx.get('http://127.0.0.1:4200/api/health').raise_for_status()"

  mlflow:
    <<: *image
    command: mlflow server --host 0.0.0.0 --workers 1 --app-name basic-auth
    environment:
      <<: *no-telemetry
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://mlflow:${MLFLOW_DATABASE_PASSWORD:?run make-secrets.sh}@postgres/mlflow
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_PASSWORD:?run make-secrets.sh}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_SESSION_KEY:?run make-secrets.sh}
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,127.0.0.1:5000,localhost:5000
      MLFLOW_SERVER_CORS_ALLOWED_ORIGINS: http://127.0.0.1:5000
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:5000:5000"]
    volumes: ["mlflow:/srv/seaglass"] # its users, figures and models
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: python -c "import httpx; httpx.get('http://127.0.0.1:5000/health').raise_for_status()"

  scheduler:
    <<: *image
    command: >-
      dask scheduler --host scheduler --protocol tls --no-dashboard --dashboard-address 127.0.0.1:0
      --tls-ca-file /srv/tls/ca.pem --tls-cert /srv/tls/cert.pem --tls-key /srv/tls/key.pem
    volumes: ["./secrets/tls:/srv/tls:ro"]

  dask-worker:
    <<: *image
    command: >-
      dask worker tls://scheduler:8786 --nthreads 1 --no-dashboard --dashboard-address 127.0.0.1:0
      --tls-ca-file /srv/tls/ca.pem --tls-cert /srv/tls/cert.pem --tls-key /srv/tls/key.pem
    environment:
      <<: [*no-telemetry, *s3-client]
    volumes: ["./secrets/tls:/srv/tls:ro"]
    scale: 2
    depends_on: [scheduler]

  prefect-worker: # makes the work pool, if there is none
    <<: *runs-flows
    command: prefect worker start --pool seaglass --type process --with-healthcheck
    depends_on:
      prefect: { condition: service_healthy }
      mlflow: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: python -c "import httpx; httpx.get('http://127.0.0.1:8080/health').raise_for_status()"

  setup:
    <<: *runs-flows
    restart: "no"
    command:
      - sh
      - -ec
      - |
        python -c "import s3fs; s3 = s3fs.S3FileSystem(); \
        [s3.exists(bucket) or s3.mkdir(bucket) for bucket in ('seaglass', 'seaglass-private')]"
        prefect deploy --all --prefect-file /srv/prefect.yaml
    depends_on:
      s3: { condition: service_healthy }
      prefect-worker: { condition: service_healthy }

volumes:
  postgres:
  s3:
  mlflow:
