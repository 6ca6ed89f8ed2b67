apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../shop]
components: [../../lttng-sidecar]
images:
  - { name: sideflame-lttng, newName: REGISTRY/sideflame-lttng, newTag: "0.2.0" }
