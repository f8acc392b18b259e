# Only for the Prometheus Operator, so kustomization.yaml leaves it out: kubectl apply -f podmonitor.yaml
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: phigate-worker
  namespace: phigate
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: phigate, app.kubernetes.io/component: worker}
  jobLabel: job
  podMetricsEndpoints:
    - {port: http, interval: 15s}
