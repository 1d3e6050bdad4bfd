{{- $name := include "taintgate.name" . -}}
{{- $secret := include "taintgate.mountedSecret" . -}}
{{- if and .Values.hostNetwork (eq (int .Values.port) 10250) -}}
{{- fail "with hostNetwork the kubelet has port 10250: set port and adminPort to free ones" -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "taintgate.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  minReadySeconds: 5
  strategy:
    {{- if .Values.hostNetwork }}
    {{- /* A new pod cannot share a node's ports with an old one, and there may be no other node. */}}
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "taintgate.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "taintgate.selector" . | nindent 8 }}
      annotations:
        {{- /* Running replicas reload by themselves. The rollout is what lets `helm --wait` fail on a broken policy. */}}
        checksum/policy: {{ include "taintgate.policy" . | sha256sum }}
        {{- range $key, $value := .Values.podAnnotations }}
        {{ quote $key }}: {{ include "taintgate.text" $value | quote }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      priorityClassName: {{ .Values.priorityClassName | default $name }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      {{- range $field := list "hostNetwork" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "taintgate.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: taintgate
          image: "{{ .Values.image.repository }}:{{ include "taintgate.tag" . }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --in-cluster
            - --listen=[::]:{{ .Values.port }}
            - --admin-listen=[::]:{{ .Values.adminPort }}
            - --namespace={{ .Release.Namespace }}
            - --service={{ $name }}
            - --policy=/etc/taintgate/policy/policy.yaml
            - --policy-configmap={{ $name }}
            - --guard={{ include "taintgate.guard" . }}
            {{- if not .Values.registration.static }}
            - --register={{ $name }}
            {{- end }}
            {{- if $secret }}
            - --tls-cert=/etc/taintgate/tls/tls.crt
            - --tls-key=/etc/taintgate/tls/tls.key
            {{- if not .Values.registration.static }}
            - --tls-ca=/etc/taintgate/tls/ca.crt
            {{- end }}
            {{- else }}
            - --tls-secret={{ $name }}
            {{- end }}
            {{- if .Values.certificates.clientCAConfigMap }}
            - --client-ca=/etc/taintgate/client-ca/ca.crt
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: webhook, containerPort: {{ .Values.port }}}
            - {name: metrics, containerPort: {{ .Values.adminPort }}}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: policy, mountPath: /etc/taintgate/policy, readOnly: true}
            {{- if $secret }}
            - {name: tls, mountPath: /etc/taintgate/tls, readOnly: true}
            {{- end }}
            {{- if .Values.certificates.clientCAConfigMap }}
            - {name: client-ca, mountPath: /etc/taintgate/client-ca, readOnly: true}
            {{- end }}
      volumes:
        - name: policy
          configMap: {name: {{ $name }}}
        {{- with $secret }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with .Values.certificates.clientCAConfigMap }}
        - name: client-ca
          configMap: {name: {{ quote . }}}
        {{- end }}
