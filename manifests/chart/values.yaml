# The policy, as text (--set-file policy=policy.yaml) or as a map. Without one,
# the default policy runs in audit mode. `taintgate policy bundle` makes one file
# of a policy folder.
policy: ""
# enforce, warn or audit. Overrides every mode in the policy: `mode`, `modes` and
# each pool's own. Empty: those apply.
mode: ""

image:
  # A released chart names its image. From source, build the Dockerfile and name it here.
  repository: taintgate
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
# Private GKE clusters let the control plane reach this port without a firewall rule.
port: 10250
adminPort: 8080
# For clusters whose control plane cannot reach pod addresses. The kubelet has
# port 10250 there, so choose other ports.
hostNetwork: false
# Measured in docs/performance.md. There is no CPU limit: throttling would delay every pod.
resources:
  requests: {cpu: 20m, memory: 48Mi}
  limits: {memory: 512Mi}
# Empty: the chart makes a class of its own, of the highest priority open to users.
priorityClassName: ""
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
affinity: {}
podAnnotations: {}
extraArgs: []

# With neither certManager nor existingSecret, taintgate issues and rotates its own.
certificates:
  certManager: false
  # A Secret with tls.crt, tls.key and ca.crt.
  existingSecret: ""
  # A ConfigMap whose ca.crt signed the API server's client certificate. Others are then refused.
  clientCAConfigMap: ""

guard:
  # The server compiles the policy into the API server, so that pods still start while no replica answers.
  # A static registration has no guard.
  enabled: true
  # Injects there too, if the API server has MutatingAdmissionPolicy.
  inject: false

registration:
  # The chart writes the webhook configurations, and the server gets no right to.
  # Needs certManager, or existingSecret with caBundle.
  static: false
  caBundle: ""  # PEM
  # For both webhook configurations, such as AKS's admissions.enforcer/disabled.
  annotations: {}

monitoring:
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # For the ServiceMonitor and the PrometheusRule, so that Prometheus selects them.
  labels: {}

networkPolicy:
  enabled: false
  # NetworkPolicy peers that may reach each port. Empty: anyone.
  webhookFrom: []
  metricsFrom: []
