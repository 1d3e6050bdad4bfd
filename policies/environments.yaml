# Staging and production in one cluster, told apart by a namespace label. Only
# administrators should be able to set that label. The webhook needs a cluster
# to read it from, and `check` needs the Namespace objects among its input.
apiVersion: taintgate.dev/v1
kind: Policy
nodeAgentNamespaces: [monitoring]
pools:
  - name: production
    taints: ["environment=production:NoSchedule"]
    nodeSelector: {environment: production}
    workloads: &production
      - namespaceSelector: {matchLabels: {environment: production}}
    allow: *production
  - name: staging
    taints: ["environment=staging:NoSchedule"]
    nodeSelector: {environment: staging}
    workloads:
      - namespaceSelector: {matchLabels: {environment: staging}}
