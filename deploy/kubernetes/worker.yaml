# The state is in Kafka. A worker keeps its volume so that a restart does not read it all again (docs/state.md).
# scaling.yaml sets the number of replicas.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: phigate-worker
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: phigate, app.kubernetes.io/component: worker}
  serviceName: phigate
  podManagementPolicy: Parallel
  # Time for a restarted worker to catch up as a standby, before the next one stops.
  minReadySeconds: 60
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 50Gi}}
  template:
    metadata:
      # The Prometheus rules select job="phigate". A scrape by annotation copies this label, and so does podmonitor.yaml.
      labels: {app.kubernetes.io/name: phigate, app.kubernetes.io/component: worker, job: phigate}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "6066"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: phigate, app.kubernetes.io/component: worker}
      containers:
        - name: worker
          image: phigate
          args: [worker, --partitions=12, --log-format=json]
          envFrom:
            - configMapRef: {name: phigate-kafka}
            - secretRef: {name: phigate-worker}
          env:
            - {name: PHIGATE_POLICY, value: /etc/phigate/policy/policy.yaml}
            - {name: PHIGATE_TOKENS, value: /etc/phigate/tokens/tokens.yaml}
          ports:
            - {name: http, containerPort: 6066}
          # A pod joins the Service, and a rollout goes on, once its worker is deciding. That may take an hour, since a
          # restart in the middle of a long recovery would only begin it again.
          startupProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 3
            periodSeconds: 2
            failureThreshold: 1800
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            periodSeconds: 20
            failureThreshold: 6
          # Not /readyz. A Kafka outage or a rebalance would take every pod out of the Service at once, and callers would
          # get a refused connection in place of the cause.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 3
            periodSeconds: 5
          lifecycle:
            # The Service needs a moment to stop sending requests here.
            preStop:
              exec: {command: [sleep, "5"]}
          # One core decides and one scores text. No CPU limit: throttling would show in every decision's latency.
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/phigate}
            - {name: tmp, mountPath: /tmp}
            - {name: policy, mountPath: /etc/phigate/policy, readOnly: true}
            - {name: tokens, mountPath: /etc/phigate/tokens, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: policy, configMap: {name: phigate-policy}}
        - {name: tokens, secret: {secretName: phigate-tokens}}
---
# Any worker answers for any world. This is plain HTTP: put TLS in front of it.
apiVersion: v1
kind: Service
metadata:
  name: phigate
spec:
  selector: {app.kubernetes.io/name: phigate, app.kubernetes.io/component: worker}
  ports:
    - {name: http, port: 6066, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: phigate-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: phigate, app.kubernetes.io/component: worker}
