apiVersion: v2
name: taintgate
description: Admission webhook for Kubernetes taints and tolerations
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
