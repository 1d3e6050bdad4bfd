# taintgate policy test --policy policies/tenants.yaml policies/tests/tenants.yaml
apiVersion: taintgate.dev/v1
kind: PolicyTest
cluster:
  - {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {example.com/tenant: acme}}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: lab, labels: {example.com/tenant: research}}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: ingress}}
cases:
  - name: a tenant's pods go to its nodes
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: shop}
      spec: {containers: &app [{name: app, image: app}]}
    expect: {pools: [tenant-acme], deny: [], warn: []}
  - name: another tenant's are closed, even before it exists
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: shop}
      spec: {tolerations: [{key: tenant, value: newcomer}], containers: *app}
    expect: {deny: [pool-access]}
  - name: its Jobs lean towards spot nodes
    object:
      apiVersion: batch/v1
      kind: Job
      metadata: {name: app, namespace: shop}
      spec: {template: {spec: {containers: *app}}}
    expect: {pools: [tenant-acme, spot], deny: []}
  - name: its GPU pods go to the small cards
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: shop}
      spec: {containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]}
    expect: {pools: [gpu], deny: []}
  - name: research can ask for the large ones
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: lab, labels: {taintgate.dev/pool: h100}}
      spec: {containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]}
    expect: {pools: [h100], deny: []}
  - name: nobody else can
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: shop, labels: {taintgate.dev/pool: h100}}
      spec: {containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]}
    expect: {deny: [pool-access]}
  - name: the platform has its own nodes
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: ingress}
      spec: {containers: *app}
    expect: {pools: [system], deny: []}
