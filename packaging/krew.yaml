# The manifest for krew, kubectl's plugin manager. `make dist` fills it in, beside its archive.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: sideflame
spec:
  version: v@VERSION@
  shortDescription: Tell why a .NET or JVM pod is slow, stuck or growing
  description: |
    Profiles a pod's .NET or JVM process, and shows its stacks, heap, metrics and events.
    The pod needs no restart, no SDK and no shell, and nothing is installed in the cluster.
  platforms:
    - selector:
        matchExpressions:
          - { key: os, operator: In, values: [darwin, linux] }
      uri: "@URI@"
      sha256: "@SHA256@"
      bin: bin/kubectl-sideflame
