# A whole installation on one host. Secrets come from .env and other settings from settings.env,
# both in this folder: see docs/deploying.md.
name: sendtrail

x-lasting: &lasting
  restart: unless-stopped
  stop_grace_period: 30s # the gateway drains for up to 20 s
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local } # which rotates, as the default does not

x-sendtrail: &sendtrail
  <<: *lasting
  image: sendtrail
  pull_policy: never # `init` builds it, and a registry's image of that name is not ours
  env_file: [settings.env]
  init: true
  read_only: true
  tmpfs: [/tmp]
  volumes: ["disk:/disk:ro"] # empty: it shows how full the volumes' disk is
  cap_drop: [ALL]
  depends_on:
    init: { condition: service_completed_successfully }

x-kafka: &kafka
  SENDTRAIL_KAFKA_BOOTSTRAP_SERVERS: kafka:9092
  SENDTRAIL_KAFKA_SECURITY_PROTOCOL: SASL_PLAINTEXT
  SENDTRAIL_KAFKA_SASL_MECHANISM: SCRAM-SHA-512
  SENDTRAIL_KAFKA_SASL_USERNAME: sendtrail
  SENDTRAIL_KAFKA_SASL_PASSWORD: &kafka-password ${KAFKA_PASSWORD:?run make-passwords.sh}

x-database: &database
  SENDTRAIL_DISK_PATH: /disk
  SENDTRAIL_DATABASE_URL: postgresql://sendtrail:${POSTGRES_PASSWORD:?run make-passwords.sh}@postgres:5432/sendtrail

x-webhook: &webhook
  RESEND_WEBHOOK_SECRET: ${RESEND_WEBHOOK_SECRET:?add the signing secret of your webhook to .env}

x-api: &api
  RESEND_API_KEY: ${RESEND_API_KEY:-}

x-checked: &checked { interval: 10s, timeout: 5s, start_period: 2m }

services:
  kafka:
    <<: *lasting
    # Not 4.3.0 to 4.4.0, which can lose the markers of a transaction: KAFKA-20734.
    image: apache/kafka:4.2.2
    entrypoint: [bash, /etc/sendtrail/start.sh]
    environment:
      KAFKA_PASSWORD: *kafka-password
    volumes:
      - ./kafka:/etc/sendtrail:ro
      - ../../src/sendtrail/local/log4j2.properties:/etc/log4j2.properties:ro
      - kafka:/var/lib/kafka/data
    ports: ["127.0.0.1:8720:8720"]
    ulimits: { nofile: 100000 } # each tenant's topic keeps files open
    healthcheck:
      <<: *checked
      # The broker opens this port last, when it has recovered its logs.
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9092"]

  postgres:
    <<: *lasting
    image: postgres:17-bookworm
    command:
      - postgres
      - --shared_buffers=512MB
      - --max_wal_size=4GB
      - --log_error_verbosity=terse # an error's detail quotes the row, addresses and all
    environment:
      POSTGRES_DB: sendtrail
      POSTGRES_USER: sendtrail
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make-passwords.sh}
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 256m
    healthcheck:
      <<: *checked
      # Over TCP: the server that sets a new volume up listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=sendtrail]

  init:
    <<: *sendtrail
    build: { context: ../.., dockerfile: deploy/Dockerfile }
    command: [init]
    environment: { <<: [*kafka, *database] }
    restart: "no"
    healthcheck: { disable: true }
    depends_on:
      kafka: { condition: service_healthy }
      postgres: { condition: service_healthy }

  gateway:
    <<: *sendtrail
    command: [run, gateway]
    environment: { <<: [*kafka, *webhook] }
    ports: ["8700:8700"]
    # Not on `init`: webhooks must get in while a migration runs.
    depends_on:
      kafka: { condition: service_healthy }

  archiver:
    <<: *sendtrail
    command: [run, archiver]
    environment: { <<: [*kafka, *database] }

  router:
    <<: *sendtrail
    command: [run, router]
    environment: { <<: [*kafka, *database] }

  gap-monitor:
    <<: *sendtrail
    command: [run, gap-monitor]
    environment: { <<: [*kafka, *database] }

  reconciler:
    <<: *sendtrail
    command: [run, reconciler]
    environment: { <<: [*kafka, *database, *webhook, *api] }

  sender:
    <<: *sendtrail
    command: [run, sender]
    # Large requests wait in files, and /tmp is memory.
    environment: { <<: [*kafka, *database, *webhook, *api], TMPDIR: /var/tmp }
    volumes: ["disk:/disk:ro", "uploads:/var/tmp"]
    ports: ["127.0.0.1:8701:8701"]

  pusher:
    <<: *sendtrail
    command: [run, pusher]
    environment: { <<: [*kafka, *database] }

  console:
    <<: *sendtrail
    command: [run, console]
    environment: { <<: [*kafka, *database, *webhook, *api] }
    ports: ["127.0.0.1:8702:8702", "127.0.0.1:8704:8704"] # the second is the portal's

  # For commands: docker compose run --rm cli tenants add acme
  cli:
    <<: *sendtrail
    profiles: [cli]
    # Commands print the address that they used themselves. Beside the broker, that can be the
    # one that the host has for it.
    network_mode: service:kafka
    environment:
      <<: [*kafka, *database, *webhook, *api]
      SENDTRAIL_KAFKA_BOOTSTRAP_SERVERS: 127.0.0.1:8720
    restart: "no"
    healthcheck: { disable: true }
    logging: { driver: none } # what it prints may be a password
    depends_on:
      kafka: { condition: service_healthy }

  prometheus:
    <<: *lasting
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=35d # an alert looks back 30 days
      - --web.listen-address=0.0.0.0:9090
      - --web.external-url=http://127.0.0.1:9090
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus:/etc/prometheus/rules:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      <<: *checked
      test: [CMD, wget, -qO-, "http://127.0.0.1:9090/-/ready"]

  alertmanager:
    <<: *lasting
    image: prom/alertmanager:v0.34.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
      - --web.listen-address=0.0.0.0:9093
      - --web.external-url=http://127.0.0.1:9093
    volumes:
      - ../alertmanager:/etc/alertmanager:ro
      - alertmanager:/alertmanager
    ports: ["127.0.0.1:9093:9093"]
    healthcheck:
      <<: *checked
      test: [CMD, wget, -qO-, "http://127.0.0.1:9093/-/ready"]

  grafana:
    <<: *lasting
    image: grafana/grafana:12.4.4
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run make-passwords.sh}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/pipeline.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    healthcheck:
      <<: *checked
      test: [CMD, curl, -fsS, "http://127.0.0.1:3000/api/health"]

volumes:
  alertmanager:
  disk:
  grafana:
  kafka:
  postgres:
  prometheus:
  uploads:
