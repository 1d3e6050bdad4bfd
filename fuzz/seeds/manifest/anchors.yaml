apiVersion: v1
kind: List
items:
- &pod
  apiVersion: v1
  kind: Pod
  spec: &spec
    tolerations: &t [{key: "gpuu", value: 'a'}, {operator: Exists}]
- <<: *pod
  spec: {<<: *spec, tollerations: *t, affinity: {nodeAffinity: ~}}
- {apiVersion: a.io/v1, kind: Thing, spec: {template: {spec: {containers: [], ? tolerations : [key: GPU]}}}}
