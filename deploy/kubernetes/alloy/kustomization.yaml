# After ../scrape: opens the DaemonSet's port on each node, where config.alloy asks for it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: host-port.yaml
