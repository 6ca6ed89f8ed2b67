# Has the DaemonSet serve Parca or Alloy instead of pushing. It needs a Secret:
#   kubectl -n sideflame create secret generic sideflame --from-file=token=FILE
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: scrape.yaml
