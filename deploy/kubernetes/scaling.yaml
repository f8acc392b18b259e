# Needs KEDA. It reads the lag from Kafka, which also counts the partitions that no worker is deciding.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: phigate-worker
spec:
  scaleTargetRef: {kind: StatefulSet, name: phigate-worker}
  # Never zero: with no worker, every action waits for its deadline and is blocked.
  minReplicaCount: 2
  # More workers than partitions would be idle.
  maxReplicaCount: 12
  advanced:
    horizontalPodAutoscalerConfig:
      # Each step moves partitions, and they gather lag while they recover. That lag must not cause the next step.
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 60
          policies: [{type: Pods, value: 2, periodSeconds: 120}]
        scaleDown:
          stabilizationWindowSeconds: 900
          policies: [{type: Pods, value: 1, periodSeconds: 300}]
  triggers:
    - type: kafka
      metadata:
        bootstrapServersFromEnv: PHIGATE_BROKER
        consumerGroup: phigate.workers
        topic: phigate.events
        # For each worker. Offsets are committed once a second, so an unhurried worker shows up to a second's events.
        lagThreshold: "2000"
        offsetResetPolicy: earliest
        sasl: scram_sha512
        tls: enable
      authenticationRef: {name: phigate-scaler}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: phigate-scaler
spec:
  secretTargetRef:
    - {parameter: username, name: phigate-scaler, key: username}
    - {parameter: password, name: phigate-scaler, key: password}
