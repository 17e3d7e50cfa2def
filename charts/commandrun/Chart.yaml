apiVersion: v2
name: commandrun
description: Runs a command in a pod, at most once, and records how it ended
type: application
version: 0.1.0
appVersion: dev
kubeVersion: ">=1.31.0-0"
keywords: [operator, command, sandbox, agents]
annotations:
  artifacthub.io/license: Apache-2.0
