# One relay is enough: while it restarts, alerts wait in Kafka.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: phigate-alerts
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: phigate, app.kubernetes.io/component: alerts}
  template:
    metadata:
      labels: {app.kubernetes.io/name: phigate, app.kubernetes.io/component: alerts}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: alerts
          image: phigate
          args: [alerts, --log-format=json]
          envFrom:
            - configMapRef: {name: phigate-kafka}
            - secretRef: {name: phigate-alerts}
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
