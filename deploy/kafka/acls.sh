#!/usr/bin/env bash
# Grants a principal what its role needs on one gate, and nothing more.
set -euo pipefail

usage() {
  cat >&2 <<'USAGE'
usage: acls.sh ROLE PRINCIPAL [options for kafka-acls.sh]

  ROLE is worker, agent, monitor, viewer, operator, alerts or scaler.
  PHIGATE_PREFIX is the gate's topic prefix (phigate). KAFKA_ACLS is Kafka's tool (kafka-acls.sh).

  acls.sh agent User:fleet --bootstrap-server kafka:9093 --command-config admin.properties
USAGE
  exit 2
}

[[ $# -ge 2 && $2 == ?*:?* ]] || usage
role=$1 principal=$2 prefix=${PHIGATE_PREFIX:-phigate}
shift 2
options=("$@")

allow() {
  "${KAFKA_ACLS:-kafka-acls.sh}" ${options[@]+"${options[@]}"} --add --allow-principal "$principal" "$@"
}

# Each topic is named, since a prefixed ACL on "phigate." would also open the gate "phigate.staging".
topics() {
  local operation kind arguments=()
  for operation in $1; do arguments+=(--operation "$operation"); done
  for kind in $2; do arguments+=(--topic "$prefix.$kind"); done
  allow "${arguments[@]}"
}

groups_under() {
  allow --operation Read --resource-pattern-type prefixed --group "$prefix.$1."
}

case $role in
  worker)
    topics "Read Write Create DescribeConfigs" "events decisions coherence alerts rejects changelog settings queries"
    allow --operation Read --group "$prefix.workers"
    allow --operation Write --resource-pattern-type prefixed --transactional-id "$prefix.workers."
    ;;
  agent)
    topics Write events
    topics Read "decisions coherence"
    # phigate's client uses no group, but most others insist on one.
    groups_under clients
    ;;
  monitor)
    topics Write events
    ;;
  viewer)
    topics Read "decisions coherence alerts rejects"
    groups_under clients
    ;;
  operator)
    # Its commands ask the workers for a policy or a list of worlds over `queries`.
    topics "Read Write" "events queries"
    topics Read "decisions coherence alerts rejects"
    groups_under clients
    ;;
  alerts)
    topics Read alerts
    groups_under alerts
    ;;
  scaler)
    allow --operation Describe --topic "$prefix.events" --group "$prefix.workers"
    ;;
  *) usage ;;
esac
