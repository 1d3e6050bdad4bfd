# Any number of tenants. To add one, label its namespaces example.com/tenant=NAME, and give
# its nodes the label and the taint tenant=NAME. Only administrators should set that label.
apiVersion: taintgate.dev/v1
kind: Policy
nodeAgentNamespaces: [monitoring]   # its DaemonSets run on every node
pools:
  - name: tenant-$(each)
    each: {namespaceLabel: example.com/tenant}
    taints: ["tenant=$(each):NoSchedule"]
    nodeSelector: {tenant: $(each)}
    confine: true
    contact: "#platform"
  - name: system
    taints: ["dedicated=system:NoSchedule"]
    nodeSelector: {dedicated: system}
    workloads: &platform [{namespaces: [monitoring, ingress]}]
    allow: *platform
  - name: spot                      # a tenant's Jobs lean towards its own spot nodes
    taints: ["capacity=spot:NoSchedule"]
    nodeSelector: {capacity: spot}
    placement: preferred
    workloads: [{kinds: [Job]}]
  - name: gpu                       # anyone's GPU pods go to the small cards
    priority: 10
    taints: ["nvidia.com/gpu=true:NoSchedule"]
    nodeRequirements: [{key: gpu-type, operator: In, values: [a10g, l4]}]
    workloads:
      - resources: [nvidia.com/gpu, "nvidia.com/mig-*"]
      - deviceClasses: [gpu.nvidia.com]
  - name: h100                      # one tenant's can ask for these: taintgate.dev/pool: h100
    taints: ["nvidia.com/gpu=true:NoSchedule"]
    nodeSelector: {gpu-type: h100}
    allow: [{namespaceSelector: {matchLabels: {example.com/tenant: research}}}]
    contact: "#platform"
