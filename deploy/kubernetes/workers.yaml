apiVersion: apps/v1
kind: Deployment
metadata:
  name: reswarm-worker
spec:
  # The warm pool: these wait, connected, for samples.
  replicas: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: reswarm-worker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: reswarm-worker
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A worker that is told to stop first finishes the samples that it has.
      terminationGracePeriodSeconds: 600
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # It fails, and the pod takes no sample, unless the sandbox holds on this node.
        - name: doctor
          image: reswarm
          args: [doctor]
          envFrom: &environment
            - configMapRef:
                name: reswarm-settings
            - secretRef:
                name: reswarm-keys
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources: &resources
            requests: {cpu: "2", memory: 4Gi, ephemeral-storage: 4Gi}
            limits: {cpu: "2", memory: 10Gi, ephemeral-storage: 20Gi}
          volumeMounts: &scratch
            - name: scratch
              mountPath: /tmp
      containers:
        - name: worker
          image: reswarm
          args: [worker]
          envFrom: *environment
          securityContext: *confined
          resources: *resources
          volumeMounts: *scratch
      volumes:
        - name: scratch
          emptyDir:
            sizeLimit: 16Gi
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: reswarm-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: reswarm-worker
