# Temporal on PostgreSQL, its UI, an S3 server and one worker. See docs/guides/deploy.md.
# Temporal and its UI ask for no password, so every port is published on loopback only.
name: longhaul

x-postgres-password: &postgres-password ${POSTGRES_PASSWORD:-temporal}

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:-longhaul}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:-longhaul-secret}

x-standing: &standing
  restart: unless-stopped
  logging: {driver: local}

x-probe: &probe
  interval: 5s
  timeout: 5s
  retries: 12
  start_period: 2m

services:
  postgres:
    <<: *standing
    image: postgres:18.6-alpine
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: *postgres-password
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      <<: *probe
      # Over TCP, since the server that the image starts to set itself up has only a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=temporal]

  temporal-schema:
    image: temporalio/admin-tools:1.31.0
    command: [sh, /setup/schema.sh]
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: temporal
      SQL_PASSWORD: *postgres-password
    volumes: ["./deploy/compose:/setup:ro"]
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    <<: *standing
    image: temporalio/server:1.31.0
    environment:
      DB: postgres12
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *postgres-password
      BIND_ON_IP: 0.0.0.0
      # All of its services are in this container, whose own address changes.
      TEMPORAL_BROADCAST_ADDRESS: 127.0.0.1
      DYNAMIC_CONFIG_FILE_PATH: /setup/dynamicconfig.yaml
      LOG_LEVEL: warn
      TEMPORAL_ALLOW_NO_AUTH: "true"
      TEMPORAL_VERSION_CHECK_DISABLED: "1"
    volumes: ["./deploy/compose:/setup:ro"]
    ports: ["127.0.0.1:7233:7233"]
    healthcheck:
      <<: *probe
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
    depends_on:
      temporal-schema: {condition: service_completed_successfully}

  temporal-namespace:
    image: temporalio/admin-tools:1.31.0
    command: [sh, /setup/namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    volumes: ["./deploy/compose:/setup:ro"]
    depends_on:
      temporal: {condition: service_healthy}

  temporal-ui:
    <<: *standing
    image: temporalio/ui:2.49.1
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_UI_PORT: "8233"
      TEMPORAL_CORS_ORIGINS: http://localhost:8233
      # It is served without TLS.
      TEMPORAL_CSRF_COOKIE_INSECURE: "true"
      # A terminated run cleans nothing up; a cancelled one does.
      TEMPORAL_WORKFLOW_TERMINATE_DISABLED: "true"
    ports: ["127.0.0.1:8233:8233"]
    healthcheck:
      <<: *probe
      test: [CMD, curl, -fsS, "http://127.0.0.1:8233/healthz"]
    depends_on:
      temporal-namespace: {condition: service_completed_successfully}

  s3:
    <<: *standing
    image: chrislusf/seaweedfs:4.18
    # Its other ports ask for no key, so they stay on the container's loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.iam=false
      - -s3.port.iceberg=0
    environment: *s3-keys
    volumes: ["s3:/data"]
    ports: ["127.0.0.1:8333:8333"]
    stop_grace_period: 1m
    healthcheck:
      <<: *probe
      test: [CMD, curl, -fsS, "http://127.0.0.1:8333/healthz"]

  s3-bucket:
    image: chrislusf/seaweedfs:4.18
    entrypoint: [sh, /setup/bucket.sh]
    environment: *s3-keys
    volumes: ["./deploy/compose:/setup:ro"]
    depends_on:
      s3: {condition: service_healthy}

  worker:
    <<: *standing
    build: .
    command: [worker, "--listen=:9090", --log-format=json, "--results=s3://longhaul/results", "--allow-store=s3://longhaul/results"]
    environment:
      <<: *s3-keys
      AWS_ENDPOINT_URL: http://s3:8333
      AWS_REGION: us-east-1
      AWS_EC2_METADATA_DISABLED: "true"
      TEMPORAL_ADDRESS: temporal:7233
      LONGHAUL_UI_URL: http://localhost:8233
    init: true
    # A local cluster's object stores.
    shm_size: 2gb
    volumes: ["worker:/var/lib/longhaul"]
    ports: ["127.0.0.1:9090:9090"]
    stop_grace_period: 30s
    healthcheck:
      <<: *probe
      test: [CMD, curl, -fsS, "http://127.0.0.1:9090/readyz"]
    depends_on:
      temporal-namespace: {condition: service_completed_successfully}
      s3-bucket: {condition: service_completed_successfully}

volumes:
  postgres:
  s3:
  worker:
