apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../sidecar]
components: [../../as-root]
# Makes the example an application that has no security context, and so runs as root.
patches:
  - target: { name: shop }
    patch: |
      - { op: remove, path: /spec/template/spec/securityContext }
      - { op: remove, path: /spec/template/spec/containers/0/securityContext }
