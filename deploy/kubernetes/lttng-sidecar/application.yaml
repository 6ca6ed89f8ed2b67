# What the application's container gets. This is not sent to the cluster.
apiVersion: v1
kind: Pod
metadata:
  name: sideflame-application
  annotations:
    config.kubernetes.io/local-config: "true"
spec:
  containers:
    - env:
        - { name: LTTNG_HOME, value: /var/run/lttng }
        - { name: COMPlus_EnableEventLog, value: "1" }
