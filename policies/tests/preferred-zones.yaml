# taintgate policy test --policy policies/preferred-zones.yaml policies/tests/preferred-zones.yaml
apiVersion: taintgate.dev/v1
kind: PolicyTest
cases:
  - name: web pods lean towards both zones
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: shop, labels: {tier: web}}
      spec: {containers: &app [{name: app, image: app}]}
    expect: {pools: [near-zone, far-zone], deny: [], warn: []}
  - name: others have no preference
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: shop, labels: {tier: db}}
      spec: {containers: *app}
    expect: {pools: []}
