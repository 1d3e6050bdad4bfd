# taintgate policy test --policy policies/strict-ci.yaml policies/tests/strict-ci.yaml
apiVersion: taintgate.dev/v1
kind: PolicyTest
cases:
  - name: a real taint passes
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: shop}
      spec: {tolerations: [{key: dedicated, value: batch}], containers: &app [{name: app, image: app}]}
    expect: {deny: [], warn: []}
  - name: an unknown key is denied
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: shop}
      spec: {tolerations: [{key: example.com/other, operator: Exists}], containers: *app}
    expect: {deny: [unknown-taint-key]}
  - name: a wrong value is denied
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: shop}
      spec: {tolerations: [{key: dedicated, value: web}], containers: *app}
    expect: {deny: [taint-value-mismatch]}
  - name: only node agents tolerate everything
    object:
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: app, namespace: shop}
      spec: {template: {spec: {tolerations: [{operator: Exists}], containers: *app}}}
    expect: {deny: [wildcard-toleration]}
