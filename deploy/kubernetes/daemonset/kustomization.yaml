# `sideflame watch` on each node, in a namespace of its own.
# It needs a ConfigMap named sideflame with PYROSCOPE_URL; see ../examples/daemonset.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sideflame
resources:
  - namespace.yaml
  - daemonset.yaml
