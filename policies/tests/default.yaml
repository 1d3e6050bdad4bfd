# taintgate policy test --policy policies/default.yaml policies/tests/default.yaml
apiVersion: taintgate.dev/v1
kind: PolicyTest
cases:
  - name: an ordinary pod passes
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: shop}
      spec: {containers: &app [{name: app, image: app}]}
    expect: {pools: [], deny: [], warn: []}
  - name: a wildcard is denied
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: shop}
      spec: {tolerations: [{operator: Exists}], containers: *app}
    expect: {deny: [wildcard-toleration]}
  - name: a DaemonSet may tolerate everything
    object:
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: app, namespace: shop}
      spec: {template: {spec: {tolerations: [{operator: Exists}], containers: *app}}}
    expect: {deny: []}
  - name: a misspelt well-known key is denied
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: shop}
      spec: {tolerations: [{key: node.kubernetes.io/not-raedy, operator: Exists}], containers: *app}
    expect: {deny: [taint-key-typo]}
