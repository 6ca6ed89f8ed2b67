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
          image: sideflame
          restartPolicy: Always
          args: [watch, --push, $(PYROSCOPE_URL), --spool, /var/lib/sideflame/spool]
          env:
            - name: PYROSCOPE_URL
              valueFrom: { configMapKeyRef: { name: sideflame, key: PYROSCOPE_URL } }
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - name: POD_NAMESPACE
              valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
            - name: TMPDIR
              value: /var/lib/sideflame
          # It must have the application's uid and gid. Those of the pod's securityContext apply to
          # both; without them it is 1654:1654, as in Microsoft's .NET images.
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          resources:
            requests: { cpu: 10m, memory: 32Mi }
            limits: { memory: 128Mi }
          volumeMounts:
            - { name: sideflame, mountPath: /var/lib/sideflame }
      volumes:
        - name: sideflame
          emptyDir: { sizeLimit: 256Mi }
