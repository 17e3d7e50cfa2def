apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - bases/commandrun.dev_commandpools.yaml
  - bases/commandrun.dev_commandruns.yaml
  - bases/commandrun.dev_commandworkspaces.yaml
