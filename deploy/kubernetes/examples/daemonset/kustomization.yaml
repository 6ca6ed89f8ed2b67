apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sideflame
resources: [../../daemonset]
images:
  - { name: sideflame, newName: REGISTRY/sideflame, newTag: "0.2.0" }
configMapGenerator:
  - name: sideflame
    literals: ["PYROSCOPE_URL=http://pyroscope.example:4040"]
