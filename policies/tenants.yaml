# A pool for each tenant, and a shared one. A tenant's pods go to its own nodes
# unless they carry the label taintgate.dev/pool: shared, and can never reach
# another tenant's.
apiVersion: taintgate.dev/v1
kind: Policy
nodeAgentNamespaces: [monitoring]   # its DaemonSets run on every tenant's nodes
pools:
  - name: acme
    taints: ["tenant=acme:NoSchedule"]
    nodeSelector: {tenant: acme}
    workloads: [{namespaces: ["acme-*"]}]
    allow: [{namespaces: ["acme-*"]}]
  - name: globex
    taints: ["tenant=globex:NoSchedule"]
    nodeSelector: {tenant: globex}
    workloads: [{namespaces: ["globex-*"]}]
    allow: [{namespaces: ["globex-*"]}]
  # The first matching pool wins, so this one comes last.
  - name: shared
    taints: ["tenant=shared:NoSchedule"]
    nodeSelector: {tenant: shared}
    workloads: [{namespaces: ["*"]}]
