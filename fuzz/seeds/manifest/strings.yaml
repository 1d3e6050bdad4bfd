apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: web}
spec:
  destination: {namespace: shop}
  source:
    helm:
      values: |
        tolerations:
          - {key: gpuu, operator: Exists}
      valuesObject: {controller: {tolerations: "- key: vault\n  operator: Exists"}}
    kustomize:
      patches:
        - target: {kind: Deployment, name: web}
          patch: |-
            - {op: add, path: /spec/template/spec/tolerations/-, value: {key: gpu, value: "ture", effect: NoSchedul}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: values, namespace: shop}
data:
  values.yaml: >-
    nodeSelector: {vault: true}

    tolerations: [{key: '${KEY}'}]
