apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: sideflame
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: sideflame }
  template:
    metadata:
      labels: { app.kubernetes.io/name: sideflame }
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector: { kubernetes.io/os: linux }
      tolerations:
        - { operator: Exists, effect: NoSchedule }
      containers:
        - name: sideflame
          image: sideflame
          args: [watch, --push, $(PYROSCOPE_URL), --spool, /var/lib/sideflame/spool]
          env:
            - name: PYROSCOPE_URL
              valueFrom: { configMapKeyRef: { name: sideflame, key: PYROSCOPE_URL } }
            - name: TMPDIR
              value: /var/lib/sideflame
          securityContext:
            # Kubernetes gives capabilities to no other user.
            runAsUser: 0
            runAsGroup: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: { type: RuntimeDefault }
            capabilities:
              drop: [ALL]
              add:
                - PERFMON # to sample; SYS_ADMIN instead where kernel.perf_event_paranoid is above 2
                - SYS_PTRACE # to read other users' processes
                - DAC_OVERRIDE # to open their memory and their diagnostics sockets
                - SYSLOG # for the names of kernel functions
                - IPC_LOCK # for the sample buffers, which may be over the node's limit of locked memory
          resources:
            requests: { cpu: 20m, memory: 128Mi }
            limits: { memory: 512Mi }
          volumeMounts:
            - { name: sideflame, mountPath: /var/lib/sideflame }
            - { name: pod-logs, mountPath: /var/log/pods, readOnly: true }
      volumes:
        - name: sideflame
          emptyDir: { sizeLimit: 256Mi }
        # Only the names of its entries are read: they say which pod is which.
        - name: pod-logs
          hostPath: { path: /var/log/pods, type: Directory }
