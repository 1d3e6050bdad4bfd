# Pods labelled tier: web lean towards one zone and then another, and still run
# anywhere else. A pool needs no taint when it is only an affinity.
apiVersion: taintgate.dev/v1
kind: Policy
pools:
  - name: near-zone
    nodeSelector: {topology.kubernetes.io/zone: zone-a}
    placement: preferred
    weight: 80
    workloads: [{podSelector: {matchLabels: {tier: web}}}]
  - name: far-zone
    nodeSelector: {topology.kubernetes.io/zone: zone-b}
    placement: preferred
    weight: 20
    workloads: [{podSelector: {matchLabels: {tier: web}}}]
