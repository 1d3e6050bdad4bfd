# top
apiVersion: apps/v1
kind: Deployment
metadata: {name: a}
spec:
  template:
    metadata:
      labels:
        taintgate.dev/pool: gpu  # here
    spec:
      tolerations:
        - key: gpuu # x
          operator: exists
      affinity: {}
      containers:
      - name: a
        image: b
        args:
        - |
          hi
# end
---
apiVersion: v1
kind: Pod
metadata: {name: b, labels: {taintgate.dev/pool: gpu}}
spec:
  tolerations: # none
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions:
          - {key: a, operator: Exists}
        - matchExpressions: [{key: b, operator: Exists}]
  containers: [{name: a, image: b}]
