# What `kubectl sideflame` needs. Give it to people with a RoleBinding.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - role.yaml
