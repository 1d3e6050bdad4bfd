# taintgate policy test --policy policies/spot-jobs.yaml policies/tests/spot-jobs.yaml
apiVersion: taintgate.dev/v1
kind: PolicyTest
cases:
  - name: a Job may use spot nodes
    object:
      apiVersion: batch/v1
      kind: Job
      metadata: {name: app, namespace: shop}
      spec: {template: {spec: {containers: &app [{name: app, image: app}]}}}
    expect: {pools: [spot], deny: [], warn: []}
  - name: a Deployment stays off
    object:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: app, namespace: shop}
      spec: {template: {spec: {containers: *app}}}
    expect: {pools: []}
