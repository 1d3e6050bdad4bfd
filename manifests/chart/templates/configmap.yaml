apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "taintgate.metadata" . | nindent 2 }}
data:
  {{- dict "mode" (include "taintgate.modeOverride" .) "policy.yaml" (include "taintgate.policy" .) | toYaml | nindent 2 }}
