apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "taintgate.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "taintgate.selector" . | nindent 6 }}
{{- if not .Values.priorityClassName }}
---
{{- /* GKE admits system-cluster-critical outside kube-system only with a ResourceQuota. */}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "taintgate.clusterMetadata" . | nindent 2 }}
value: 1000000000
description: Some pods cannot be created while taintgate has no room to run.
{{- end }}
