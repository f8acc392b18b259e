# promtool test rules rules.test.yaml
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a busy gate that restarts once raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="phigate", instance="a"}', values: 1x20 0 1x20}
      - {series: 'phigate_ready{job="phigate", instance="a"}', values: 1x20 0 1x20}
      - {series: 'phigate_partitions{job="phigate", instance="a"}', values: 6x42}
      - {series: 'phigate_partitions_owned{job="phigate", instance="a"}', values: 6x20 0 6x20}
      - {series: 'phigate_lag_events{job="phigate", instance="a", partition="0"}', values: 40x20 9000 40x20}
      - {series: 'phigate_commits_total{job="phigate", instance="a"}', values: 0+600x20 0+600x21}
      - {series: 'phigate_events_total{job="phigate", instance="a"}', values: 0+6000x20 0+6000x21}
      - {series: 'phigate_rejects_total{job="phigate", instance="a"}', values: 0+6x20 0+6x21}
      - {series: 'phigate_fenced_total{job="phigate", instance="a"}', values: 0x20 6x21}
      - {series: 'phigate_engine_failures_total{job="phigate", instance="a"}', values: 0x42}
      - {series: 'phigate_decisions_total{job="phigate", instance="a", status="allowed"}', values: 0+600x20 0+600x21}
      - {series: 'phigate_decisions_total{job="phigate", instance="a", status="blocked"}', values: 0+300x20 0+300x21}
      - {series: 'phigate_decision_latency_seconds_bucket{job="phigate", le="0.1"}', values: 0+600x42}
      - {series: 'phigate_decision_latency_seconds_bucket{job="phigate", le="+Inf"}', values: 0+601x42}
      - {series: 'phigate_alerts_total{job="phigate", instance="a", kind="band"}', values: 0+1x42}
      - {series: 'phigate_alerts_total{job="phigate", instance="a", kind="bypass"}', values: 0x42}
      - {series: 'phigate_worlds{job="phigate", instance="a", band="pause"}', values: 1x5 0x36}
      - {series: 'phigate_kafka_stall_seconds{job="phigate", instance="a"}', values: 0x10 12 0x30}
      - {series: 'phigate_kafka_throttled_seconds_total{job="phigate", instance="a"}', values: 0x10 4x30}
      - {series: 'phigate_weak_topics{job="phigate", instance="a"}', values: 0x42}
      - {series: 'phigate_topics_recreated_total{job="phigate", instance="a"}', values: 0x42}
      - {series: 'phigate_clock_skew_seconds{job="phigate", instance="a"}', values: -0.5x42}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 41m, exp_samples: []}

  - name: workers that are gone are an outage
    interval: 1m
    input_series:
      - {series: 'up{job="phigate", instance="a"}', values: 0x10}
    alert_rule_test:
      - eval_time: 3m
        alertname: PhigateDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No worker is ready, so actions get no decision."}
      - eval_time: 6m
        alertname: PhigateWorkerNotReady
        exp_alerts:
          - exp_labels: {severity: warning, job: phigate, instance: a}
            exp_annotations: {summary: "a is not ready, or cannot be scraped."}

  - name: brokers that are down for one minute raise an alert, and it ends with the outage
    interval: 15s
    input_series:
      - {series: 'phigate_kafka_stall_seconds{job="phigate", instance="a"}', values: 0 15 30 45 60 0x10}
    alert_rule_test:
      - eval_time: 1m
        alertname: PhigateKafkaUnavailable
        exp_alerts:
          - exp_labels: {severity: critical, job: phigate, instance: a}
            exp_annotations: {summary: "a has waited over 30 s for Kafka. Its /readyz gives the cause."}
      - eval_time: 2m
        alertname: PhigateKafkaUnavailable

  - name: each fault of a running gate raises its alert
    interval: 1m
    input_series:
      - {series: 'phigate_ready{job="phigate", instance="a"}', values: 1x40}
      - {series: 'phigate_ready{job="phigate", instance="b"}', values: 0x40}
      - {series: 'phigate_partitions{job="phigate", instance="a"}', values: 6x40}
      - {series: 'phigate_partitions{job="phigate", instance="b"}', values: 6x40}
      - {series: 'phigate_partitions_owned{job="phigate", instance="a"}', values: 3x40}
      - {series: 'phigate_partitions_owned{job="phigate", instance="b"}', values: 1x40}
      - {series: 'phigate_lag_events{job="phigate", instance="a", partition="0"}', values: 9000x40}
      - {series: 'phigate_lag_events{job="phigate", instance="b", partition="1"}', values: 3x40}
      - {series: 'phigate_commits_total{job="phigate", instance="a"}', values: 0+600x40}
      - {series: 'phigate_commits_total{job="phigate", instance="b"}', values: 7x40}
      - {series: 'phigate_events_total{job="phigate", instance="a"}', values: 0+6000x40}
      - {series: 'phigate_rejects_total{job="phigate", instance="a"}', values: 0+120x40}
      - {series: 'phigate_fenced_total{job="phigate", instance="b"}', values: 0+3x40}
      - {series: 'phigate_engine_failures_total{job="phigate", instance="a"}', values: 0x35 1x4}
      - {series: 'phigate_decisions_total{job="phigate", instance="a", status="allowed"}', values: 0+60x40}
      - {series: 'phigate_decisions_total{job="phigate", instance="a", status="blocked"}', values: 0+600x40}
      - {series: 'phigate_decision_latency_seconds_bucket{job="phigate", le="1.0"}', values: 0+500x40}
      - {series: 'phigate_decision_latency_seconds_bucket{job="phigate", le="2.5"}', values: 0+600x40}
      - {series: 'phigate_decision_latency_seconds_bucket{job="phigate", le="+Inf"}', values: 0+600x40}
      - {series: 'phigate_alerts_total{job="phigate", instance="a", kind="bypass"}', values: 0x35 1x4}
      - {series: 'phigate_worlds{job="phigate", instance="a", band="pause"}', values: 2x40}
      - {series: 'phigate_kafka_throttled_seconds_total{job="phigate", instance="a"}', values: 0+30x40}
      - {series: 'phigate_weak_topics{job="phigate", instance="a"}', values: 8x40}
      - {series: 'phigate_topics_recreated_total{job="phigate", instance="a"}', values: 0x35 1x4}
      - {series: 'phigate_clock_skew_seconds{job="phigate", instance="b"}', values: -3600x40}
      - {series: 'phigate_events_set_aside_total{job="phigate", instance="a"}', values: _x35 1x4}
      - {series: 'phigate_events_set_aside_total{job="phigate", instance="b"}', values: 1x40}
      - {series: 'phigate_events_lost_total{job="phigate", instance="a"}', values: _x35 70x4}
      - {series: 'phigate_changelog_losses_total{job="phigate", instance="a"}', values: 0x35 1x4}
      - {series: 'phigate_damaged_tables_total{job="phigate", instance="a"}', values: 0x35 1x4}
      - {series: 'phigate_standby_lag_records{job="phigate", instance="b"}', values: 900000x40}
    promql_expr_test:
      - expr: count by (alertname, instance, partition) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {value: 1, labels: '{alertname="PhigateWorkerNotReady", instance="b"}'}
          - {value: 1, labels: '{alertname="PhigatePartitionsUnserved"}'}
          - {value: 1, labels: '{alertname="PhigateStalled", instance="b"}'}
          - {value: 1, labels: '{alertname="PhigateLagging", partition="0"}'}
          - {value: 1, labels: '{alertname="PhigateSlow"}'}
          - {value: 1, labels: '{alertname="PhigateEngineFailing", instance="a"}'}
          - {value: 1, labels: '{alertname="PhigateFencedOften"}'}
          - {value: 1, labels: '{alertname="PhigateRejecting"}'}
          - {value: 1, labels: '{alertname="PhigateBlockingMost"}'}
          - {value: 1, labels: '{alertname="PhigateBlockIgnored"}'}
          - {value: 1, labels: '{alertname="PhigateWorldsPaused"}'}
          - {value: 1, labels: '{alertname="PhigateThrottled", instance="a"}'}
          - {value: 1, labels: '{alertname="PhigateWeakTopics"}'}
          - {value: 1, labels: '{alertname="PhigateTopicRecreated"}'}
          - {value: 1, labels: '{alertname="PhigateClockSkew", instance="b"}'}
          - {value: 1, labels: '{alertname="PhigateEventSetAside", instance="a"}'}
          - {value: 1, labels: '{alertname="PhigateEventsLost", instance="a"}'}
          - {value: 1, labels: '{alertname="PhigateStateLost", instance="a"}'}
          - {value: 1, labels: '{alertname="PhigateTablesDamaged", instance="a"}'}
          - {value: 1, labels: '{alertname="PhigateStandbyLagging", instance="b"}'}
