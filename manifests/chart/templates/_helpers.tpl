{{- define "taintgate.name" -}}
{{- ternary .Release.Name (printf "%s-taintgate" .Release.Name) (contains "taintgate" .Release.Name) | trunc 55 | trimSuffix "-" -}}
{{- end -}}

{{- define "taintgate.selector" -}}
app.kubernetes.io/name: taintgate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "taintgate.clusterMetadata" -}}
name: {{ include "taintgate.name" . }}
labels:
  {{- include "taintgate.selector" . | nindent 2 }}
{{- end -}}

{{- define "taintgate.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
{{ include "taintgate.clusterMetadata" . }}
{{- end -}}

{{- define "taintgate.policy" -}}
{{- if not .Values.policy -}}
{{ .Files.Get "files/default-policy.yaml" }}
{{- else if kindIs "string" .Values.policy -}}
{{ .Values.policy }}
{{- else -}}
{{ toYaml .Values.policy }}
{{- end -}}
{{- end -}}

{{/* A stock CNI may carry a wildcard, so nothing is enforced until someone asks for it. */}}
{{- define "taintgate.modeOverride" -}}
{{- .Values.mode | default (ternary "audit" "" (empty .Values.policy)) -}}
{{- end -}}

{{- define "taintgate.mode" -}}
{{- include "taintgate.modeOverride" . | default (include "taintgate.policy" . | fromYaml).mode | default "enforce" -}}
{{- end -}}

{{/* The Secret to mount. Empty when taintgate manages its own. */}}
{{- define "taintgate.mountedSecret" -}}
{{- if and .Values.certificates.certManager .Values.certificates.existingSecret -}}
{{- fail "set certificates.certManager or certificates.existingSecret, not both" -}}
{{- end -}}
{{- ternary (printf "%s-serving" (include "taintgate.name" .)) .Values.certificates.existingSecret .Values.certificates.certManager -}}
{{- end -}}
