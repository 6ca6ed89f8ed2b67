apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      shareProcessNamespace: true
      initContainers:
        - name: sideflame
          image: sideflame-lttng
          restartPolicy: Always
          command: [lttng-sessiond, --no-kernel]
          # Root's daemon uses this folder whatever LTTNG_HOME says, so it serves any user.
          env:
            - { name: LTTNG_HOME, value: /var/run/lttng }
          # It must have the application's uid and gid, as in ../sidecar.
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          resources:
            requests: { cpu: 10m, memory: 32Mi }
            limits: { memory: 256Mi }
          volumeMounts:
            - { name: lttng, mountPath: /var/run/lttng }
            - { name: sideflame, mountPath: /tmp }
      volumes:
        - name: lttng
          emptyDir: {}
        - name: sideflame
          emptyDir: { sizeLimit: 1Gi }
