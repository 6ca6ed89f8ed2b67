apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      initContainers:
        - name: sideflame
          # The kernel lets root into a process only if it holds all of that one's capabilities.
          # These are the runtime's defaults: where the application adds or drops some, do the same.
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            runAsGroup: 0
            capabilities: null
