# Nothing outside kube-system runs on the control plane, whether by toleration
# or by nodeName, except node agents and the on-call team's debug pods.
apiVersion: taintgate.dev/v1
kind: Policy
nodeAgentNamespaces: [monitoring]
pools:
  - name: control-plane
    taints: ["node-role.kubernetes.io/control-plane:NoSchedule"]
    placement: none
    allow: []              # nobody
  # OpenShift, and clusters made before Kubernetes 1.24, use this taint instead.
  - name: master
    taints: ["node-role.kubernetes.io/master:NoSchedule"]
    placement: none
    allow: []
exemptions:
  - reason: on-call runs kubectl debug node
    groups: [sre]
    rules: [wildcard-toleration, pool-access]
