apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: reswarm
resources:
  - namespace.yaml
  - workers.yaml
  - network-policy.yaml

# Your build of the Dockerfile.
images:
  - name: reswarm
    newName: registry.example.org/reswarm
    newTag: 0.2.0

# The workers' environment. Keys go in a secret named reswarm-keys.
configMapGenerator:
  - name: reswarm-settings
    literals:
      - RESWARM_FLEET=temporal-frontend.temporal.svc:7233
      - RESWARM_ARTIFACTS=s3://triage/reswarm
      - AWS_ENDPOINT=https://s3.storage.svc:8333
      - RESWARM_JOBS=2
      - RESWARM_WORKER_MEMORY_MB=2048
      - RESWARM_MAX_MODEL_CALLS=4
