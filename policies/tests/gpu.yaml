# taintgate policy test --policy policies/gpu.yaml policies/tests/gpu.yaml
apiVersion: taintgate.dev/v1
kind: PolicyTest
cluster:
  - {apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: one-gpu, namespace: ml},
     spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com}}]}}}}
cases:
  - name: a request for a GPU is sent there
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: ml}
      spec: {containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]}
    expect: {pools: [gpu], deny: [], warn: []}
  - name: so is a claim for one
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: ml}
      spec: {resourceClaims: [{name: gpu, resourceClaimTemplateName: one-gpu}], containers: &app [{name: app, image: app}]}
    expect: {pools: [gpu], deny: []}
  - name: so is the label
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: ml, labels: {taintgate.dev/pool: gpu}}
      spec: {containers: *app}
    expect: {pools: [gpu]}
  - name: a request for none is not
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: app, namespace: ml}
      spec: {containers: [{name: app, image: app, resources: {limits: {nvidia.com/gpu: 0}}}]}
    expect: {pools: []}
