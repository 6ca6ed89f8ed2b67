# For an application that runs as root. List it after sidecar or lttng-sidecar.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: as-root.yaml
    target:
      group: apps
      labelSelector: sideflame=sidecar
