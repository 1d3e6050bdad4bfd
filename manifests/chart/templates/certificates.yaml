{{- $name := include "taintgate.name" . -}}
{{- if .Values.certificates.certManager }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {namespace: {{ .Release.Namespace | quote }}, name: {{ $name }}-root}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {namespace: {{ .Release.Namespace | quote }}, name: {{ $name }}-ca}
spec:
  isCA: true
  commonName: taintgate CA
  secretName: {{ $name }}-ca
  duration: 87600h
  # A renewed CA with the same key still vouches for the certificates in use.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {name: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {namespace: {{ .Release.Namespace | quote }}, name: {{ $name }}}
spec:
  ca: {secretName: {{ $name }}-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {namespace: {{ .Release.Namespace | quote }}, name: {{ $name }}}
spec:
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  secretName: {{ include "taintgate.mountedSecret" . }}
  privateKey: {algorithm: ECDSA, size: 256}
  issuerRef: {name: {{ $name }}}
{{- else if not .Values.certificates.existingSecret }}
# The server fills this in. It stands here so that an uninstall removes it.
apiVersion: v1
kind: Secret
metadata:
  {{- include "taintgate.metadata" . | nindent 2 }}
{{- end }}
