# Do not set `namespace` over this: one RoleBinding has to stay in kube-system.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - ../crd
  - ../rbac
  - ../manager
