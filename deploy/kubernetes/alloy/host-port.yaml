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
          ports:
            - { name: pprof, containerPort: 6061, hostPort: 6061 }
