apiVersion: v1
kind: Namespace
metadata:
  name: sideflame
  labels:
    # The baseline level forbids hostPID, hostPath and these capabilities.
    pod-security.kubernetes.io/enforce: privileged
