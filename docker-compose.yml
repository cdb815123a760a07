# Temporal on PostgreSQL, its UI and a worker, on one host. See docs/how-to/deploy.md.
#
#   docker compose up --detach --wait                  the real cloud, in the namespace `default`
#   docker compose --profile sim up --detach --wait    also the simulator and its own worker, in the namespace `sim`
#
# This Temporal has no authentication, and whoever reaches it commands the worker. So every port is on 127.0.0.1.
name: trueup

x-admin-job: &admin-job
  image: temporalio/admin-tools:1.31.0
  volumes: ["./deploy/compose:/setup:ro"]
  restart: on-failure:5

x-trueup: &trueup
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 30s

services:
  postgres:
    image: postgres:16.8
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:-temporal}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the image's first start runs a passing server on the socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=temporal]
      interval: 3s
      retries: 40
    restart: unless-stopped

  schema:
    <<: *admin-job
    entrypoint: [sh, /setup/schema.sh]
    environment:
      SQL_PASSWORD: *password
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.31.0
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /setup/temporal.yaml
      TEMPORAL_VERSION_CHECK_DISABLED: "1"
    volumes: ["./deploy/compose:/setup:ro"]
    ports: ["127.0.0.1:7233:7233"]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 3s
      retries: 40
    depends_on:
      schema: {condition: service_completed_successfully}
    restart: unless-stopped

  namespaces:
    <<: *admin-job
    entrypoint: [sh, /setup/namespaces.sh, default, sim]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    depends_on:
      temporal: {condition: service_healthy}

  ui:
    image: temporalio/ui:2.49.1
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8233:8080"]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "8080"]
      interval: 3s
      retries: 40
    depends_on:
      temporal: {condition: service_healthy}
    restart: unless-stopped

  worker:
    <<: *trueup
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      # Empty allows none.
      TRUEUP_AZURE_SUBSCRIPTIONS: ${TRUEUP_AZURE_SUBSCRIPTIONS:-${AZURE_SUBSCRIPTION_ID:-}}
      AZURE_TOKEN_CREDENTIALS: ${AZURE_TOKEN_CREDENTIALS:-EnvironmentCredential}
      TRUEUP_LOG_FORMAT: ${TRUEUP_LOG_FORMAT:-json}
      # Passed on from your shell or from .env, where they are set.
      TRUEUP_TASK_QUEUE:
      TRUEUP_LOG_LEVEL:
      TRUEUP_AZURE_ENDPOINT:
      AZURE_ENVIRONMENT:
      AZURE_AUTHORITY_HOST:
      AZURE_TENANT_ID:
      AZURE_CLIENT_ID:
      AZURE_CLIENT_SECRET:
      OSC_ACCESS_KEY:
      OSC_SECRET_KEY:
      OSC_REGION:
      OSC_ENDPOINT_API:
      TRUEUP_SEALING_KEYS:  # Only clusters with spec.kubernetes need this secret.
      TRUEUP_CHART_MIRROR:
      TRUEUP_WEBHOOK_URL:
      TRUEUP_WEBHOOK_SECRET:
      TRUEUP_CACHED_WORKFLOWS:
      # Not passed on:
      #   TRUEUP_HELM: the image has helm on its PATH.
      #   SSL_CERT_FILE, TRUEUP_SECRETS_DIR, TRUEUP_SEALING_KEYS_FILE: a path on the host means nothing here.
      #     Mount it in an override file.
      #   TRUEUP_SECRETS_PREFIX: it goes in that file too, with the variables that it selects.
      #   TRUEUP_HTTP_ADDRESS: the published port and the health check rely on the image's own.
      #   HTTPS_PROXY: Docker sets it from the proxies in its own configuration.
    ports: ["127.0.0.1:9464:9464"]
    depends_on:
      namespaces: {condition: service_completed_successfully}

  sim:
    <<: *trueup
    profiles: [sim]
    command: [sim, --dir, /var/lib/trueup]
    volumes: ["sim:/var/lib/trueup"]
    healthcheck:
      test: [CMD, test, -f, /var/lib/trueup/env]
      interval: 2s
      retries: 30

  sim-worker:
    <<: *trueup
    profiles: [sim]
    command: [worker, --env-file, /var/lib/trueup/env]
    network_mode: service:sim  # the simulator listens on loopback only
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: sim  # so that the real worker never wakes a simulated cluster
    volumes: ["sim:/var/lib/trueup:ro"]
    depends_on:
      sim: {condition: service_healthy, restart: true}
      namespaces: {condition: service_completed_successfully}

volumes:
  postgres:
  sim:
