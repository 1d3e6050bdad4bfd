apiVersion: taintgate.dev/v1
kind: Policy
maxTolerationSeconds: 600
knownTaints: ["maintenance=*:NoExecute", "example.com/*"]
pools:
  - name: gpu
    taints: ["gpu=true:NoSchedule", {key: lease, value: "*", effect: NoExecute, tolerationSeconds: 5}]
    nodeRequirements: [{key: topology.kubernetes.io/zone, operator: In, values: [a]}, {key: size, operator: Gt, values: ["2"]}]
    workloads: [{namespaces: ["*"]}]
  - {name: near, placement: preferred, nodeSelector: {rack: a}, workloads: [{kinds: [Pod, Job]}]}
  - {name: vault, taints: ["vault:NoSchedule"], nodeSelector: {vault: "true"}, allow: [{groups: [sre]}]}
