# A whole fleet on one machine, to try out. Its passwords are examples, so every port is published on loopback only.
name: millrace

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: millrace
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:-example-secret}

# What connections.yaml refers to, and the keys of the checkpoints' bucket.
x-secrets: &secrets
  <<: *s3-keys
  ADS_PASSWORD: example

x-token: &token ${ADMIN_TOKEN:-example-token}

x-millrace: &millrace
  image: millrace:local
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]

x-worker: &worker
  <<: *millrace
  restart: unless-stopped
  stop_grace_period: 5m
  depends_on:
    catalog: {condition: service_healthy}
    kafka: {condition: service_healthy}
    buckets: {condition: service_completed_successfully}

x-worker-environment: &worker-environment
  <<: *secrets
  MILLRACE_CATALOG: http://catalog:7420
  MILLRACE_CATALOG_TOKEN: *token
  MILLRACE_KAFKA: kafka:9092

x-apply: &apply
  <<: *millrace
  environment:
    MILLRACE_SERVER: http://catalog:7420
    MILLRACE_TOKEN: *token

services:
  catalog:
    <<: *millrace
    # The other services use the image that this one builds.
    build: ../..
    pull_policy: build
    command: [catalog, serve]
    restart: unless-stopped
    environment:
      <<: *secrets
      MILLRACE_TOKEN: *token
      MILLRACE_PUBLIC_URL: http://127.0.0.1:7420
    volumes: ["catalog:/var/lib/millrace"]
    ports: ["127.0.0.1:7420:7420"]
    healthcheck: {test: [CMD, millrace, catalog, topologies], interval: 5s, retries: 24}

  capture:
    <<: *worker
    command: [worker, capture]
    environment: *worker-environment
    deploy: {replicas: 2}

  pipeline:
    <<: *worker
    command: [worker, pipeline]
    environment:
      <<: *worker-environment
      MILLRACE_CHECKPOINTS: s3://checkpoints/fleet?region=us-east-1&endpoint=http://s3:8333&use_path_style=true
      MILLRACE_MEMORY: 512MiB
    deploy: {replicas: 3}

  apply-connections:
    <<: *apply
    command: [apply, --yes, /connections.yaml]
    volumes: ["./connections.yaml:/connections.yaml:ro"]
    depends_on:
      catalog: {condition: service_healthy}
      mysql: {condition: service_healthy}
      redis: {condition: service_healthy}
      buckets: {condition: service_completed_successfully}

  apply-topology:
    <<: *apply
    command: [apply, --yes, /topology.yaml]
    volumes: ["../../examples/ad-fleet/topology.yaml:/topology.yaml:ro"]
    depends_on:
      apply-connections: {condition: service_completed_successfully}

  mysql:
    image: mysql:8.4
    environment: {MYSQL_ROOT_PASSWORD: example}
    volumes:
      - mysql:/var/lib/mysql
      - ../../examples/ad-inventory/schema.sql:/docker-entrypoint-initdb.d/1-schema.sql:ro
      - ../../examples/ad-inventory/seed.sql:/docker-entrypoint-initdb.d/2-seed.sql:ro
      - ./account.sql:/docker-entrypoint-initdb.d/3-account.sql:ro
    # Over TCP, because the server that loads those files listens only on a socket.
    healthcheck: {test: [CMD, mysqladmin, ping, --host=127.0.0.1], interval: 5s, retries: 60}

  traffic:
    image: mysql:8.4
    init: true
    restart: unless-stopped
    entrypoint: [sh, -c, "while cat /traffic.sql; do sleep 0.05; done | mysql --host=mysql --user=root"]
    environment: {MYSQL_PWD: example}
    volumes: ["../../examples/ad-inventory/traffic.sql:/traffic.sql:ro"]
    depends_on:
      mysql: {condition: service_healthy}

  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:9092"]
      interval: 15s
      retries: 20

  redis:
    image: redis:8
    healthcheck: {test: [CMD, redis-cli, ping], interval: 5s, retries: 24}

  # S3 on port 8333, and an Iceberg REST catalog on 8181.
  s3:
    image: chrislusf/seaweedfs:4.18
    command: [server, -s3, -dir=/data, -ip=s3, -ip.bind=0.0.0.0, -master.telemetry=false, -master.volumeSizeLimitMB=256, -volume.max=100]
    environment: *s3-keys
    volumes: ["s3:/data"]

  buckets:
    image: curlimages/curl:8.16.0
    entrypoint: [sh, /buckets.sh, "http://s3:8333"]
    environment: *s3-keys
    volumes: ["./buckets.sh:/buckets.sh:ro"]
    depends_on: [s3]

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/millrace.json
    volumes:
      - ./grafana-datasources.yml:/etc/grafana/provisioning/datasources/millrace.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/millrace.yml:ro
      - ../grafana/millrace.json:/dashboards/millrace.json:ro
    ports: ["127.0.0.1:3000:3000"]

volumes: {catalog: {}, kafka: {}, mysql: {}, s3: {}}
