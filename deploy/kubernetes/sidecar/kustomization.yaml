# Adds `sideflame watch` to each workload that has the label sideflame=sidecar.
# It needs a ConfigMap named sideflame with PYROSCOPE_URL; see ../examples/sidecar.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: sidecar.yaml
    target:
      group: apps
      labelSelector: sideflame=sidecar
