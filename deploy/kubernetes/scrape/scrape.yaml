apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: sideflame
  namespace: sideflame
spec:
  template:
    spec:
      containers:
        - name: sideflame
          args: [watch, --listen, "0.0.0.0:6061", --token-file, /etc/sideflame/token]
          env:
            - { name: PYROSCOPE_URL, $patch: delete }
          ports:
            - { name: pprof, containerPort: 6061 }
          livenessProbe:
            httpGet: { path: /healthz, port: pprof }
            timeoutSeconds: 10
          volumeMounts:
            - { name: token, mountPath: /etc/sideflame, readOnly: true }
      volumes:
        - name: token
          secret: { secretName: sideflame }
