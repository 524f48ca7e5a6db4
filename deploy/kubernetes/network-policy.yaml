# Nothing reaches a pod of this namespace, and a pod reaches only what is listed. For a service outside the
# cluster, put an ipBlock in the place of its selector.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: reswarm
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    # Temporal
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: temporal
      ports:
        - port: 7233
    # The object store
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: storage
      ports:
        - port: 8333
    # The model. Take it out if the workers have none.
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: models
      ports:
        - port: 8000
    # The cluster's own DNS, to find those three. Take it out if they are named by address.
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kube-system
          podSelector:
            matchLabels:
              k8s-app: kube-dns
      ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
