{{- $name := include "taintgate.name" . -}}
{{- $static := .Values.registration.static -}}
{{- if and $static (not .Values.certificates.certManager) (not (and .Values.certificates.existingSecret .Values.registration.caBundle)) -}}
{{- fail "registration.static needs certificates.certManager, or certificates.existingSecret with registration.caBundle" -}}
{{- end -}}
{{- $listed := (include "taintgate.policy" . | fromYaml).ignoreNamespaces | default list | toStrings -}}
{{- $ignored := concat $listed (list "kube-system" .Release.Namespace) | uniq | sortAlpha -}}
{{- $annotations := deepCopy (.Values.registration.annotations | default dict) -}}
{{- if $static -}}
{{- /* Stands down any guard that the server installed before. */ -}}
{{- $_ := set $annotations "taintgate.dev/registration" "static" -}}
{{- end -}}
{{- if and $static .Values.certificates.certManager -}}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace $name) -}}
{{- end -}}
{{- range .Files.Get "files/registration.yaml" | splitList "---\n" | rest }}
{{- $object := fromYaml . }}
---
apiVersion: {{ $object.apiVersion }}
kind: {{ $object.kind }}
metadata:
  {{- include "taintgate.clusterMetadata" $ | nindent 2 }}
  {{- with $annotations }}
  annotations:
    {{- range $key, $value := . }}
    {{ quote $key }}: {{ include "taintgate.text" $value | quote }}
    {{- end }}
  {{- end }}
{{- if $static }}
{{- range $webhook := $object.webhooks }}
{{- $_ := set (first $webhook.namespaceSelector.matchExpressions) "values" $ignored }}
{{- $_ = mergeOverwrite $webhook.clientConfig.service (dict "name" $name "namespace" $.Release.Namespace) }}
{{- with $.Values.registration.caBundle }}
{{- $_ = set $webhook.clientConfig "caBundle" (b64enc .) }}
{{- end }}
{{- if ne (include "taintgate.mode" $) "enforce" }}
{{- $_ = set $webhook "failurePolicy" "Ignore" }}
{{- end }}
{{- end }}
{{- $webhooks := $object.webhooks }}
{{- if hasPrefix "Validating" $object.kind }}
{{- /* An upgrade keeps any webhook that it does not name, so the one that the server writes beside a guard is switched off. */}}
{{- $unused := deepCopy (first $webhooks) }}
{{- $_ := set $unused "name" "labelled-pods.taintgate.dev" }}
{{- $webhooks = append $webhooks (set $unused "rules" list) }}
{{- end }}
webhooks:
  {{- toYaml $webhooks | nindent 2 }}
{{- else }}
# No webhooks: the server adds them once it is serving, so an install cannot stop pod creation.
{{- end }}
{{- end }}
