# For one gate, whose workers are scraped as the job `phigate`. The runbook in docs/operations.md has a row for each.
groups:
  - name: phigate
    rules:
      - alert: PhigateDown
        expr: absent(phigate_ready{job="phigate"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is ready, so actions get no decision.

      - alert: PhigateWorkerNotReady
        expr: phigate_ready{job="phigate"} == 0 or up{job="phigate"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready, or cannot be scraped."

      - alert: PhigatePartitionsUnserved
        expr: max(phigate_partitions{job="phigate"}) - sum(phigate_partitions_owned{job="phigate"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No worker is deciding on {{ $value }} of the partitions."

      - alert: PhigateKafkaUnavailable
        expr: phigate_kafka_stall_seconds{job="phigate"} > 30
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has waited over 30 s for Kafka. Its /readyz gives the cause."

      - alert: PhigateThrottled
        expr: rate(phigate_kafka_throttled_seconds_total{job="phigate"}[5m]) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A Kafka quota holds {{ $labels.instance }} back."

      - alert: PhigateWeakTopics
        expr: max(phigate_weak_topics{job="phigate"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Losing one broker could lose records of {{ $value }} topics."

      - alert: PhigateTopicRecreated
        expr: sum(increase(phigate_topics_recreated_total{job="phigate"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A topic of the gate was deleted, and a worker has created it again empty.

      - alert: PhigateClockSkew
        expr: abs(phigate_clock_skew_seconds{job="phigate"}) > 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.instance }} differs from the brokers' by {{ $value | humanizeDuration }}."

      - alert: PhigateStalled
        expr: >-
          sum by (instance) (phigate_lag_events{job="phigate"}) > 0
          and on (instance) rate(phigate_commits_total{job="phigate"}[2m]) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has events waiting and commits nothing."

      - alert: PhigateLagging
        expr: max by (partition) (phigate_lag_events{job="phigate"}) > 5000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Partition {{ $labels.partition }} is {{ $value }} events behind."

      - alert: PhigateSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(phigate_decision_latency_seconds_bucket{job="phigate"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of commits hold a decision that took more than a second.

      - alert: PhigateEngineFailing
        expr: increase(phigate_engine_failures_total{job="phigate"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "An internal error made {{ $labels.instance }} refuse an event."

      - alert: PhigateEventSetAside
        # Not increase(): the worker that sets an event aside has often just started, so its series begins at 1.
        expr: >-
          phigate_events_set_aside_total{job="phigate"} > 0
          unless phigate_events_set_aside_total{job="phigate"} == phigate_events_set_aside_total{job="phigate"} offset 15m
        labels: {severity: critical}
        annotations:
          summary: "Workers died on one event, so {{ $labels.instance }} set it aside."

      - alert: PhigateEventsLost
        expr: >-
          phigate_events_lost_total{job="phigate"} > 0
          unless phigate_events_lost_total{job="phigate"} == phigate_events_lost_total{job="phigate"} offset 15m
        labels: {severity: critical}
        annotations:
          summary: "Kafka deleted events before {{ $labels.instance }} had decided them."

      - alert: PhigateStateLost
        expr: >-
          phigate_changelog_losses_total{job="phigate"} > 0
          unless phigate_changelog_losses_total{job="phigate"} == phigate_changelog_losses_total{job="phigate"} offset 15m
        labels: {severity: critical}
        annotations:
          summary: "The changelog lacks records that Kafka had acknowledged to {{ $labels.instance }}."

      - alert: PhigateTablesDamaged
        expr: >-
          phigate_damaged_tables_total{job="phigate"} > 0
          unless phigate_damaged_tables_total{job="phigate"} == phigate_damaged_tables_total{job="phigate"} offset 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} found its tables damaged, and rebuilt them from Kafka."

      - alert: PhigateStandbyLagging
        expr: phigate_standby_lag_records{job="phigate"} > 100000
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A standby on {{ $labels.instance }} is far behind, so a takeover would be slow."

      - alert: PhigateFencedOften
        expr: sum(increase(phigate_fenced_total{job="phigate"}[15m])) > 20
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Workers keep taking partitions from each other.

      - alert: PhigateRejecting
        expr: sum(rate(phigate_rejects_total{job="phigate"}[5m])) > 0.01 * sum(rate(phigate_events_total{job="phigate"}[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of events are rejected.

      - alert: PhigateBlockingMost
        expr: >-
          sum(rate(phigate_decisions_total{job="phigate", status="blocked"}[10m]))
          > 0.8 * sum(rate(phigate_decisions_total{job="phigate"}[10m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 80% of actions are blocked.

      - alert: PhigateBlockIgnored
        expr: sum(increase(phigate_alerts_total{job="phigate", kind="bypass"}[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: An agent reported that it ran an action that was blocked.

      - alert: PhigateWorldsPaused
        expr: sum(phigate_worlds{job="phigate", band="pause"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Worlds in the pause band: {{ $value }}."
