# For `taintgate check`: every toleration must name a taint that exists, with
# its real value and effect, and only node agents may tolerate everything.
apiVersion: taintgate.dev/v1
kind: Policy
nodeAgentNamespaces: [monitoring, logging]
knownTaints:
  - "dedicated=batch:NoSchedule"
  - "maintenance=*:NoExecute"
maxTolerationSeconds: 600
rules:
  unknown-taint-key: deny
  taint-value-mismatch: deny
  taint-effect-mismatch: deny
  control-plane-toleration: deny
  lifecycle-toleration: deny
  deprecated-taint-key: deny
