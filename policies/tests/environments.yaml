# taintgate policy test --policy policies/environments.yaml policies/tests/environments.yaml
apiVersion: taintgate.dev/v1
kind: PolicyTest
cluster:
  - {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {environment: production}}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: shop-next, labels: {environment: staging}}}
cases:
  - name: production runs on its own nodes
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: shop}
      spec: {containers: &app [{name: app, image: app}]}
    expect: {pools: [production], deny: [], warn: []}
  - name: so does staging
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: shop-next}
      spec: {containers: *app}
    expect: {pools: [staging], deny: [], warn: []}
  - name: staging cannot tolerate its way into production
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: shop-next}
      spec: {tolerations: [{key: environment, value: production}], containers: *app}
    expect: {deny: [pool-access]}
