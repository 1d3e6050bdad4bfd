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

{{/* The strictest mode that any namespace has. */}}
{{- define "taintgate.mode" -}}
{{- $policy := include "taintgate.policy" . | fromYaml -}}
{{- $modes := list ($policy.mode | default "enforce") -}}
{{- range $policy.modes -}}
{{- $modes = append $modes .mode -}}
{{- end -}}
{{- $strictest := ternary "enforce" (ternary "warn" "audit" (has "warn" $modes)) (has "enforce" $modes) -}}
{{- include "taintgate.modeOverride" . | default $strictest -}}
{{- end -}}

{{/* The Secret to mount. Empty when taintgate manages its own. */}}
{{- define "taintgate.mountedSecret" -}}
{{- if and .Values.certificates.certManager .Values.certificates.existingSecret -}}
{{- fail "set certificates.certManager or certificates.existingSecret, not both" -}}
{{- end -}}
{{- ternary (printf "%s-serving" (include "taintgate.name" .)) .Values.certificates.existingSecret .Values.certificates.certManager -}}
{{- end -}}

{{/* A scalar as text. Helm reads numbers in a values file as floats, and would print 20270104 as 2.0270104e+07. */}}
{{- define "taintgate.text" -}}
{{- if kindIs "string" . -}}{{ . }}{{- else -}}{{ toJson . }}{{- end -}}
{{- end -}}

{{- define "taintgate.tag" -}}
{{- $tag := include "taintgate.text" .Values.image.tag -}}
{{- if and (kindIs "float64" .Values.image.tag) (contains "." $tag) -}}
{{- fail (printf "put image.tag in quotes: YAML read it as the number %s, and would read %s0 the same" $tag $tag) -}}
{{- end -}}
{{- ternary .Chart.AppVersion $tag (has $tag (list "" "null")) -}}
{{- end -}}

{{/* The server's --guard. `helm upgrade --reuse-values` from a chart without these values leaves them unset. */}}
{{- define "taintgate.guard" -}}
{{- $guard := .Values.guard | default dict -}}
{{- $enabled := and (dig "enabled" true $guard) (not .Values.registration.static) -}}
{{- if and $guard.inject (not $enabled) -}}
{{- fail "guard.inject needs guard.enabled, and a registration that is not static" -}}
{{- end -}}
{{- if $guard.inject -}}inject{{- else if $enabled -}}on{{- else -}}off{{- end -}}
{{- end -}}
