# The same injection and wildcard check as built-in policies, for pods that already have
# tolerations and required terms. CEL has no edit distance, so there is no typo check.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: placement}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: cel}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  matchConditions:
    - {name: labelled, expression: "object.metadata.?labels['pool.example.com/name'].hasValue()"}
  variables:
    - {name: pool, expression: "object.metadata.labels['pool.example.com/name']"}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >
          [JSONPatch{op: "add", path: "/spec/tolerations/-",
            value: {"key": "pool.example.com/" + string(variables.pool), "operator": "Equal", "value": "true", "effect": "NoSchedule"}}]
          + object.spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms.transformList(i, term,
            JSONPatch{op: "add",
              path: "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/" + string(i) + "/matchExpressions/-",
              value: {"key": dyn("pool.example.com/name"), "operator": dyn("In"), "values": dyn([variables.pool])}})
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: placement}
spec: {policyName: placement}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: placement}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: cel}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations:
    - expression: "object.spec.?tolerations.orValue([]).all(toleration, has(toleration.key))"
      message: wildcard toleration
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: placement}
spec: {policyName: placement, validationActions: [Deny]}
