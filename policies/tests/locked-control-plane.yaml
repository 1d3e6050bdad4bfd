# taintgate policy test --policy policies/locked-control-plane.yaml policies/tests/locked-control-plane.yaml
apiVersion: taintgate.dev/v1
kind: PolicyTest
cluster:
  - {apiVersion: v1, kind: Node, metadata: {name: cp-1}, spec: {taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]}}
cases:
  - name: a toleration is denied
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: shop}
      spec: {tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}], containers: &app [{name: app, image: app}]}
    expect: {deny: [pool-access]}
  - name: so is the older taint
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: shop}
      spec: {tolerations: [{key: node-role.kubernetes.io/master, operator: Exists}], containers: *app}
    expect: {deny: [pool-access]}
  - name: so is naming the node
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: shop}
      spec: {nodeName: cp-1, containers: *app}
    expect: {deny: [pool-access]}
  - name: node agents run there
    object:
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: app, namespace: monitoring}
      spec: {template: {spec: {tolerations: [{operator: Exists}], containers: *app}}}
    expect: {deny: []}
  - name: on-call can debug a node
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: default}
      spec: {nodeName: cp-1, tolerations: [{operator: Exists}], containers: *app}
    user: {name: on-call, groups: [sre]}
    expect: {deny: []}
