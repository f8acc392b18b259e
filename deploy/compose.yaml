# One machine: Kafka, a worker and, by profile, the alert relay and Prometheus. See docs/deployment.md.
# Kafka has one replica and no authentication here, so every port is published on loopback only.
name: phigate

x-phigate: &phigate
  image: phigate
  pull_policy: never
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 60s

services:
  kafka:
    image: apache/kafka:4.3.2
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  worker:
    <<: *phigate
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [worker, --log-format=json]
    depends_on:
      kafka: {condition: service_healthy}
    ports: ["127.0.0.1:6066:6066"]
    volumes:
      - worker:/var/lib/phigate
      - ./kubernetes/policy.yaml:/etc/phigate/policy.yaml:ro
    environment:
      PHIGATE_BROKER: kafka:19092
      PHIGATE_POLICY: /etc/phigate/policy.yaml
      PHIGATE_OPERATOR_KEY: ${PHIGATE_OPERATOR_KEY:-}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:6066/readyz')"]
      interval: 5s
      timeout: 5s
      start_period: 5m

  alerts:
    <<: *phigate
    profiles: [alerts]
    command: [alerts, --log-format=json]
    depends_on:
      worker: {condition: service_healthy}
    environment:
      PHIGATE_BROKER: kafka:19092
      PHIGATE_DESK: ${PHIGATE_DESK:-http://127.0.0.1:6066}
      PHIGATE_WEBHOOK: ${PHIGATE_WEBHOOK:-}
      PHIGATE_WEBHOOK_SECRET: ${PHIGATE_WEBHOOK_SECRET:-}

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro"]

volumes:
  kafka:
  worker:
