apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-sideflame
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  # kubectl opens a WebSocket with get, and falls back to SPDY with create.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [pods/ephemeralcontainers]
    verbs: [patch]
