# Adds an LTTng session daemon to each workload that has the label sideflame=sidecar, and has the
# workload's first container fire its tracepoints at it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - application.yaml
patches:
  - path: sidecar.yaml
    target:
      group: apps
      labelSelector: sideflame=sidecar
# A patch would have to know that container's name.
replacements:
  - source: { name: sideflame-application, fieldPath: spec.containers.0.env.0.value }
    targets:
      - select: { group: apps, labelSelector: sideflame=sidecar }
        options: { create: true }
        fieldPaths:
          - spec.template.spec.containers.0.env.[name=LTTNG_HOME].value
          - spec.template.spec.containers.0.volumeMounts.[name=lttng].mountPath
  - source: { name: sideflame-application, fieldPath: spec.containers.0.env.1 }
    targets:
      - select: { group: apps, labelSelector: sideflame=sidecar }
        options: { create: true }
        fieldPaths:
          - spec.template.spec.containers.0.env.[name=COMPlus_EnableEventLog]
