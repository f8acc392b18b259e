# Set the image, the broker and policy.yaml, create the Secrets (docs/deployment.md), then: kubectl apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: phigate
resources:
  - namespace.yaml
  - worker.yaml
  - scaling.yaml
  - alerts.yaml
images:
  - name: phigate
    newName: registry.example.com/phigate
    newTag: 0.2.0
# A generated name ends in a hash of the content, so a change here rolls the pods.
configMapGenerator:
  - name: phigate-kafka
    literals:
      - PHIGATE_BROKER=kafka.example.com:9093
      - PHIGATE_TLS=true
      - PHIGATE_SASL_MECHANISM=SCRAM-SHA-512
  - name: phigate-policy
    files: [policy.yaml]
